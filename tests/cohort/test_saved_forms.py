"""One cohort, saved in the ways that people and their programs save tables."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import layer, outcomes, read_files

from raysurv.errors import UserError

IDS = pd.Index(["007", "7", "A-1", "b 2", "c3", "d4"], name="sample_id")
CLINICAL = pd.DataFrame(
    {
        "time": [1500, 20.5, 0, 311, 48.25, 2210],
        "event": [1, 0, 1, 0, 1, 0],
        "age": [61, np.nan, 45, 70.5, 33, 58],
        "stage": ["stage i", "stage ii", None, "stage i", "none", "stage ii"],
    },
    IDS,
)
MRNA = pd.DataFrame(np.arange(24, dtype="f").reshape(6, 4) / 4 - 2, IDS, ["TP53", "1-Mar", "NKX2-1", "7157"])
MRNA.iloc[1, 2] = np.nan


def excel(table, **options):
    data = io.BytesIO()
    table.to_excel(data, **options)
    return data.getvalue()


def padded(table):
    return table.to_csv().replace(",", " , ").replace("\n", " \n")


FORMS = {
    "tsv": (".tsv", lambda t: t.to_csv(sep="\t")),
    "tabs-named-csv": (".CSV", lambda t: t.to_csv(sep="\t")),
    "gzip": (".tsv.gz", lambda t: gzip.compress(t.to_csv(sep="\t").encode())),
    "parquet": (".parquet", lambda t: t.to_parquet()),
    "parquet-of-text": (".parquet", lambda t: t.astype(str).reset_index().to_parquet()),
    "parquet-with-lists": (".parquet", lambda t: t.assign(drugs=[["a"]] * len(t)).to_parquet()),
    "xlsx": (".xlsx", excel),
    "xlsx-lower-down": (".xlsx", lambda t: excel(t, startrow=3, startcol=1)),
    "excel-utf8": (".csv", lambda t: t.to_csv(lineterminator="\r\n").encode("utf-8-sig")),
    "old-mac": (".csv", lambda t: t.to_csv(lineterminator="\r").encode()),
    "german": (".csv", lambda t: t.to_csv(sep=";", decimal=",")),
    "tabs-decimal-comma": (".txt", lambda t: t.to_csv(sep="\t", decimal=",")),
    "quoted-decimal-comma": (".csv", lambda t: t.to_csv(decimal=",")),
    "title": (".csv", lambda t: "\ufeffMy cohort,,,,\nExported,2024-01-05,,,\n,,,,\n" + t.to_csv()),
    "comments": (".tsv", lambda t: "#Patient\tAge\n#STRING\tNUMBER\n" + t.to_csv(sep="\t") + "# the end\n"),
    "empty-first-column": (".csv", lambda t: "".join(f",{line}\n" for line in t.to_csv().splitlines())),
    "empty-rows": (".csv", lambda t: t.to_csv().replace("\n", "\n\n,,,,\n")),
    "footnote": (".csv", lambda t: t.to_csv() + "\nSource: our laboratory"),
    "trailing-delimiter": (".csv", lambda t: t.to_csv().replace("\n", ",\n")),
    "stray-spaces": (".csv", padded),
    "r-write-table": (
        ".txt",
        lambda t: t.to_csv(sep=" ", index_label=False, na_rep="NA", quoting=csv.QUOTE_ALL),
    ),
    "r-write-csv": (".csv", lambda t: t.rename_axis("").to_csv(na_rep="NA")),
    "r-row-numbers": (".csv", lambda t: t.reset_index().rename(index=lambda i: i + 1).to_csv()),
    "placeholders": (".tsv", lambda t: t.to_csv(sep="\t", na_rep="[Not Available]")),
    "padded-placeholders": (".csv", lambda t: t.to_csv(na_rep="  N/a ")),
    "gdc-placeholders": (".tsv", lambda t: t.to_csv(sep="\t", na_rep="'--")),
    "rows-reversed": (".csv", lambda t: t.iloc[::-1].to_csv()),
    "labels-last": (".csv", lambda t: t.assign(**{t.index.name: t.index}).to_csv(index=False)),
}


def check_clinical(reading):
    assert outcomes(reading) == {name: (row.time, row.event == 1) for name, row in CLINICAL.iterrows()}
    expected = CLINICAL[["age", "stage"]].reset_index(drop=True)
    pd.testing.assert_frame_equal(reading.cohort.covariates, expected)


@pytest.mark.parametrize("form", FORMS)
def test_clinical_table_gives_the_same_cohort(tmp_path, form):
    suffix, save = FORMS[form]
    check_clinical(
        read_files(
            tmp_path, {f"c{suffix}": save(CLINICAL)}, clinical=f"c{suffix}", covariates=["age", "stage"]
        )
    )


def test_case_and_spaces_in_names_and_levels_do_not_count(tmp_path):
    shouted = CLINICAL.rename(columns=lambda name: f" {name.upper()}").rename_axis("Sample ID")
    shouted[" STAGE"] = ["Stage I", "STAGE  II", "N/A", " stage\xa0i", "None", "Stage ii "]
    check_clinical(read_files(tmp_path, {"clinical.csv": shouted.to_csv()}, covariates=["age", "stage"]))


@pytest.mark.parametrize("samples", ["rows", "columns"])
@pytest.mark.parametrize("form", FORMS)
def test_matrix_gives_the_same_layer_either_way_up(tmp_path, form, samples):
    suffix, save = FORMS[form]
    matrix = MRNA if samples == "rows" else MRNA.T.rename_axis("gene").rename_axis(None, axis=1)
    files = {"clinical.csv": CLINICAL.to_csv(), f"m{suffix}": save(matrix)}
    found = layer(read_files(tmp_path, files, omics={"mrna": f"m{suffix}"}))
    pd.testing.assert_frame_equal(found, MRNA, check_like=True, check_names=False)


TWO = "sample_id,time,event\nGSM1,5,1\nGSM2,9,0\n"
PORTALS = {
    "gct": "#1.2\n2\t2\nName\tDescription\tGSM1\tGSM2\nTP53\tna\t1\t2\nMYC\tonco\t3\t4\n",
    "gct-1.3": "#1.3\n2\t2\t1\t1\nid\tchr\tGSM1\tGSM2\ndays\tna\t5\t9\nTP53\t17\t1\t2\nMYC\t8\t3\t4\n",
    "geo": '!Series_title\t"x"\n\n!Sample_title\t"a"\t"b"\n!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n'
    '"TP53"\t1\t2\n"MYC"\t3\t4\n!series_matrix_table_end\n',
    "cbioportal": "Hugo_Symbol\tEntrez_Gene_Id\tGSM1\tGSM2\nTP53\t7157\t1\t2\nMYC\t\t3\t4\n",
    "firehose": "Hybridization REF\tGSM1\tGSM2\ngene_id\tcount\tcount\nTP53\t1\t2\nMYC\t3\t4\n",
    "htseq": "gene\tGSM1\tGSM2\nTP53\t1\t2\nMYC\t3\t4\n__no_feature\t90\t80\nTotal\t94\t86\n",
    "with-outcome": "sample_id\tsite\tOS.time\tevent\tTP53\tMYC\nGSM1\tA\t5\t1\t1\t3\nGSM2\tB\t9\t0\t2\t4\n",
}


@pytest.mark.parametrize("portal", PORTALS)
def test_only_the_features_of_a_portals_matrix_are_read(tmp_path, portal):
    reading = read_files(tmp_path, {"clinical.csv": TWO, "m.txt": PORTALS[portal]}, omics={"mrna": "m.txt"})
    assert layer(reading).to_dict("list") == {"TP53": [1, 2], "MYC": [3, 4]}


def test_geo_series_matrix_serves_as_its_own_clinical_table(tmp_path):
    characteristics = '!Sample_geo_accession\t"GSM1"\t"GSM2"\n' + "".join(
        f'!Sample_characteristics_ch1\t"{a}"\t"{b}"\n'
        for a, b in [("time: 5", "event: 0"), ("event: 1", "time: 9")]
    )
    text = PORTALS["geo"].replace(
        "!series_matrix_table_begin", characteristics + "!series_matrix_table_begin"
    )
    reading = read_files(
        tmp_path, {"g.txt": text}, clinical="g.txt", id="geo_accession", omics={"mrna": "g.txt"}
    )
    assert outcomes(reading) == {"GSM1": (5, True), "GSM2": (9, False)}


@pytest.mark.parametrize("kind", ["dense", "csr"])
def test_h5ad_gives_the_clinical_table_and_the_layer(tmp_path, kind):
    """The files were written by anndata 0.12."""
    file = str(Path(__file__).parent / "files" / f"{kind}.h5ad")
    reading = read_files(tmp_path, {}, clinical=file, covariates=["age", "stage"], omics={"mrna": file})
    assert outcomes(reading) == {"007": (5, True), "7": (3.5, False), "a": (1, False), "b": (9, True)}
    assert reading.cohort.covariates.fillna({"age": 0, "stage": "?"}).to_dict("list") == {
        "age": [61, 0, 70, 45],
        "stage": ["i", "ii", "i", "?"],
    }
    assert layer(reading).loc["b"].to_dict() == {
        "ENSG00000141510": 6,
        "ENSG00000146648": 3.5,
        "ENSG00000136997": 16,
    }


def test_named_sheet_and_uri(tmp_path):
    with pd.ExcelWriter(tmp_path / "my book.xlsx") as book:
        pd.DataFrame({"about": ["our study"]}).to_excel(book, sheet_name="Notes")
        CLINICAL.to_excel(book, sheet_name="Patients")
    check_clinical(
        read_files(
            tmp_path,
            {},
            root=tmp_path.as_uri(),
            clinical="my book.xlsx#Patients",
            covariates=["age", "stage"],
        )
    )


def test_matrix_longer_than_one_chunk_keeps_its_rows_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("raysurv.tables.delimited._CHUNK", 1)
    tall = pd.DataFrame(np.arange(20_000).reshape(-1, 2), [f"g{i}" for i in range(10_000)], ["GSM2", "GSM1"])
    reading = read_files(tmp_path, {"clinical.csv": TWO, "m.csv": tall.to_csv()}, omics={"mrna": "m.csv"})
    pd.testing.assert_frame_equal(layer(reading), tall.T.sort_index().astype("f"))


def test_matrix_with_very_long_lines(tmp_path):
    wide = pd.DataFrame(np.arange(60_000).reshape(2, -1), ["GSM1", "GSM2"], [f"g{i}" for i in range(30_000)])
    reading = read_files(tmp_path, {"clinical.csv": TWO, "m.csv": wide.to_csv()}, omics={"mrna": "m.csv"})
    assert np.array_equal(layer(reading), wide)


@given(
    st.lists(st.floats(0, 5000).map(lambda x: round(x, 3)), min_size=4, max_size=8),
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(["{:.3f}", "{:g}", "{:,.0f}", "{:,.2f}"]),
    st.booleans(),
)
def test_numbers_in_any_locale_are_read_right_or_refused(tmp_path_factory, times, delimiter, style, european):
    written = [style.format(time) for time in times]
    expected = [float(text.replace(",", "")) for text in written]
    if european and delimiter == ";":
        written = [text.translate(str.maketrans(".,", ",.")) for text in written]
    elif delimiter == ";" and "," in style:
        return  # thousands commas do not occur with semicolons: those are written because the comma is decimal
    table = pd.DataFrame(
        {"sample_id": range(len(times)), "time": written, "event": [1, 0] + [1] * (len(times) - 2)}
    )
    try:
        found = read_files(
            tmp_path_factory.mktemp("n"), {"clinical.csv": table.to_csv(sep=delimiter, index=False)}
        ).cohort.time.tolist()
    except UserError as error:
        found = expected if 'column "time" holds' in str(error) else error
    assert found == expected


@pytest.mark.parametrize(
    ("clinical", "matrix", "message"),
    [
        (TWO.encode("utf-16"), None, "clinical.csv: this is not UTF-8 text"),
        ((TWO + "Zoë,1,1").encode("cp1252"), None, "clinical.csv: this is not UTF-8 text"),
        ("", None, "no table was found"),
        ("sample_id,time,event\n", None, "no rows below the header"),
        (TWO + "GSM3,4,5,1\n", None, "line 4 has 4 cells, but the header has 3"),
        (TWO + 'GSM3,4,"1\nGSM4,2,0\n', None, "a quote opened after line 3"),
        ("sample_id,TIME,Time,event\na,1,2,1\n", None, 'both named "time"'),
        (
            TWO + 'GSM3,"1,250",1',
            None,
            '"1,250" in line 4, whose mark may be a decimal mark or separate thousands',
        ),
        (
            TWO + "GSM3,2024-01-05,1",
            None,
            'column "time" holds "2024-01-05" in line 4, which is not a plain number',
        ),
        (TWO, "gene,GSM1,GSM2\nA,1,2\nB,3,#DIV/0!\n", 'column "GSM2" holds "#DIV/0!" in the row of "B"'),
        (TWO, "id,A,B\nGSM1,1,2\nGSM2,low,4\n", 'column "A" holds "low" in the row of "GSM2"'),
        (TWO, "gene,GSM1,GSM2\nA,1,2\nB,3,4\nC,5", 'the row of "C" has 2 cells, but the header has 3'),
        (TWO, "gene,GSM1,GSM2\nA,1,-Inf\n", 'feature "A" of "GSM2" is -inf'),
        (TWO, "gene\tGSM1\tGSM2\nA\t1,250\t980\n", 'numbers such as "1,250", whose mark may be'),
        (
            TWO,
            "gene,S1,S2\nA,1,2\n",
            r"no sample matches the cohort's ids \(GSM1, GSM2\); its header has S1, S2",
        ),
        (TWO, "id,A\nGSM1,1\nGSM2,2\nGSM1,3\n", 'the sample "GSM1" occurs 2 times'),
        (TWO, "id,A,B\nGSM1,True,False\nGSM2,False,False\n", "such as 1 and 0 for true and false"),
        (TWO, "GSM1,1,2\nGSM2,3,4\n", "Add a header row"),
        (TWO, "GSM1,GSM2\n1,2\n3,4\n", "no column holds the features' names"),
        (TWO, "x,GSM1,GSM2\nGSM1,1,2\nGSM2,3,4\n", "both its header and its first column hold clinical ids"),
        (
            "sample_id,time,event\n007,5,1\n120,9,0",
            "id,A\n7,1\n120,2\n",
            'the id "7" where the clinical table has "007"',
        ),
    ],
)
def test_unreadable_or_ambiguous_file_names_the_cause(tmp_path, clinical, matrix, message):
    with pytest.raises(UserError, match=message):
        read_files(
            tmp_path,
            {"clinical.csv": clinical, "m.csv": matrix or ""},
            omics={"mrna": "m.csv"} if matrix else {},
        )


@pytest.mark.parametrize("name", ["m.parquet", "m.xlsx", "m.h5ad", "m.csv.gz"])
def test_damaged_file_is_named(tmp_path, name):
    with pytest.raises(UserError, match=name):
        read_files(tmp_path, {"clinical.csv": TWO, name: b"not what its name says"}, omics={"mrna": name})


def test_study_can_settle_the_decimal_mark_and_the_orientation(tmp_path):
    files = {"clinical.csv": TWO, "m.tsv": "x\tGSM1\tGSM2\nGSM1\t1,250\t2\nGSM2\t3\t4\n"}
    reading = read_files(
        tmp_path, files, decimal=",", omics={"mrna": {"file": "m.tsv", "samples": "columns"}}
    )
    assert layer(reading).loc["GSM1"].tolist() == [1.25, 3]


def test_numbered_patients_are_told_from_entrez_ids(tmp_path):
    matrix = pd.DataFrame(np.arange(60).reshape(20, 3), pd.Index(range(1, 21), name="Entrez"), [1, 2, 3])
    files = {"clinical.csv": "sample_id,time,event\n1,5,1\n2,9,0\n3,4,1\n", "m.csv": matrix.to_csv()}
    assert (
        layer(read_files(tmp_path, files, omics={"mrna": "m.csv"})).to_numpy().tolist()
        == matrix.T.to_numpy().tolist()
    )
