"""The stacked engine: many small networks trained as one tensor. Needs only torch and NumPy.

Activations are (members, units, rows). Input data is (groups, features, rows), where each group is
one set of rows that serves `members // groups` consecutive members. Axes that differ between
members are padded at the end, and padding never reaches a member's outputs or gradients.
"""
