import pytest
from reading import layer, outcomes, read_files

from raysurv.errors import UserError


def events(tmp_path, values, column="event", **event):
    rows = "".join(f"p{i},{i + 1},{value}\n" for i, value in enumerate(values))
    reading = read_files(
        tmp_path, {"clinical.csv": f"sample_id,time,{column}\n{rows}"}, event={"column": column} | event
    )
    return reading.cohort.event.tolist()


@pytest.mark.parametrize(
    "coding",
    [
        "1 0",
        "1.0 0.0",
        "TRUE false",
        "Dead Alive",
        "yes No",
        "1:DECEASED 0:LIVING",
        "1:Recurred/Progressed 0:DiseaseFree",
    ],
)
def test_usual_event_codings_are_recognised(tmp_path, coding):
    assert events(tmp_path, coding.split()) == [True, False]


@pytest.mark.parametrize(
    ("values", "column", "message"),
    [
        ([1, 2, 2], "status", r"coded 1 and 2.*\{column: status, observed: \[2\], censored: \[1\]\}"),
        ([1, 0], "censored", r"censoring flag.*observed: \[0\], censored: \[1\]"),
        (["yes", "no"], "disease_free", "censoring flag"),
        (["yes", "no"], "is_alive", "censoring flag"),
        (
            ["Dead", "Alive", "Lost", "Lost"],
            "vital",
            r'"Lost" in 2 rows \(first: line 4\).*censored: \[Alive, Lost\]',
        ),
        ([0, 1, 2], "status", 'holds "2" in line 4'),
        (["0:DECEASED", "1:LIVING"], "status", 'holds "0:DECEASED"'),
        ([0, 0], "event", "none of the 2 rows with an outcome has an event"),
    ],
)
def test_doubtful_event_coding_is_asked_about(tmp_path, values, column, message):
    with pytest.raises(UserError, match=message):
        events(tmp_path, values, column)


def test_mapping_settles_a_coding_and_must_cover_it(tmp_path):
    assert events(tmp_path, ["2.0", 1], observed=[2], censored=[1]) == [True, False]
    assert events(tmp_path, ["TRUE", "FALSE"], "censored", observed=[False], censored=[True]) == [False, True]
    with pytest.raises(UserError, match=r'holds "3".*neither observed nor censored'):
        events(tmp_path, [2, 1, 3], observed=[2], censored=[1])


def test_rows_without_an_outcome_or_with_a_negative_time_are_counted_and_time_0_stays(tmp_path):
    table = (
        "sample_id,time,event,arm\na,0,1,case\nb,-3,0,case\nc,,1,case\nd,4,NA,case\ne,7,0,case\nf,,,control\n"
    )
    reading = read_files(tmp_path, {"clinical.csv": table}, reference={"column": "arm", "values": "Control"})
    assert outcomes(reading) == {"a": (0, True), "e": (7, False)}
    assert reading.notes == [
        "Left out 1 rows that are reference controls: f.",
        "Left out 2 rows with no outcome: c, d.",
        "Left out 1 rows with a negative time: b.",
    ]


GDC = """
    case,vital,death,follow,stage,diagnoses.diagnosis_is_primary_disease,treatment
    a,Dead,300,100,'--,true,surgery
    a,Dead,300,100,II,true,radiation
    a,Dead,300,'--,IV,false,none
    b,Alive,'--,900,I,true,surgery
    b,Alive,'--,900,I,true,drugs
    c,Dead,'--,50,I,true,surgery
"""
GDC_KEYS = {"id": "case", "time": ["death", "follow"], "event": "vital"}


def test_gdc_rows_are_merged_and_its_two_times_combined(tmp_path):
    reading = read_files(tmp_path, {"clinical.csv": GDC}, covariates=["stage"], **GDC_KEYS)
    assert outcomes(reading) == {"a": (300, True), "b": (900, False)}
    assert reading.cohort.covariates.stage.tolist() == ["ii", "i"]


def test_repeated_rows_that_disagree_are_refused(tmp_path):
    with pytest.raises(
        UserError, match=r'"treatment" holds "radiation" in line 3, but "surgery" in another row of "a"'
    ):
        read_files(tmp_path, {"clinical.csv": GDC}, covariates=["treatment"], **GDC_KEYS)


def test_days_to_death_alone_is_refused_as_it_would_drop_every_survivor(tmp_path):
    with pytest.raises(UserError, match='none of the 1 censored rows has a time in "death"'):
        read_files(tmp_path, {"clinical.csv": GDC}, **GDC_KEYS | {"time": "death"})


def test_row_filter_selects_a_sub_cohort_and_refuses_a_value_that_never_occurs(tmp_path):
    files = {"clinical.csv": GDC + "    d,Alive,'--,70,I,true,radiation\n"}
    assert list(outcomes(read_files(tmp_path, files, where={"treatment": "Radiation"}, **GDC_KEYS))) == [
        "a",
        "d",
    ]
    with pytest.raises(UserError, match='never holds "chemo"'):
        read_files(tmp_path, files, where={"treatment": ["chemo"]}, **GDC_KEYS)


def test_patient_sample_and_survival_tables_are_joined(tmp_path):
    files = {
        "patients.csv": "PATIENT_ID,age\nP2,70\nP1,50\n",
        "samples.csv": "PATIENT_ID,SAMPLE_ID,sample_type\n"
        "P1,S1,Metastasis\nP1,S2,Primary\nP2,S3,Primary\nP2,S4,Normal\n",
        "survival.csv": "PATIENT_ID,time,event\nP1,5,1\nP2,9,0\nP9,1,1\n",
    }
    keys = {"clinical": list(files), "id": "SAMPLE_ID", "covariates": ["age"]}
    one = read_files(tmp_path, files, **keys)
    assert (outcomes(one), one.cohort.covariates.age.tolist()) == (
        {"S2": (5, True), "S3": (9, False)},
        [50, 70],
    )
    assert "survival.csv: has no row for 0 ids of samples.csv, and 1 rows that match none." in one.notes
    every = read_files(tmp_path, files, samples="all", **keys)
    assert (every.patients, every.cohort.group.tolist()) == (2, [0, 0, 1, 1])


def test_tables_that_share_no_id_are_refused(tmp_path):
    files = {"a.csv": "sample_id,time,event\ns1,5,1\n", "b.csv": "name,age\nx,70\n"}
    with pytest.raises(UserError, match=r'b.csv: column "name" \(x\) shares no id with a.csv \(s1\)'):
        read_files(tmp_path, files, clinical=list(files))


PATIENTS = "sample_id,time,event\nTCGA-AA-0001,5,1\nTCGA-AA-0002,9,0\nTCGA-AA-0003,4,1\nTCGA-AA-0004,2,0\n"
ALIQUOTS = {
    "0001-11A-01R": 1,
    "0001-06A-11R": 2,
    "0001-01B-11R": 3,
    "0001-01A-11R": 4,
    "0002-06A": 5,
    "0003-11A": 6,
    "0004-03A": 7,
}


def tcga_matrix(separator="-"):
    names = [f"TCGA-AA-{name}".replace("-", separator) for name in ALIQUOTS]
    return f"gene,{','.join(names)}\nTP53,{','.join(map(str, ALIQUOTS.values()))}\n"


@pytest.mark.parametrize("separator", ["-", "."])
def test_each_patient_gets_one_tumour_primary_first_and_never_a_normal(tmp_path, separator):
    reading = read_files(
        tmp_path, {"clinical.csv": PATIENTS, "m.csv": tcga_matrix(separator)}, omics={"mrna": "m.csv"}
    )
    assert layer(reading).TP53.to_dict() == {"TCGA-AA-0001": 4, "TCGA-AA-0002": 5, "TCGA-AA-0004": 7}
    assert len(reading.cohort) == 4
    said = " ".join(reading.notes)
    assert all(
        part in said
        for part in (
            "2 samples of normal tissue",
            "2 further samples",
            "1 of the samples used are not primary",
        )
    )


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        ("one", {"0001-01": 4}),
        ("tumours", {"0001-01": 4, "0001-06": 2}),
        ("all", {"0001-01": 4, "0001-06": 2, "0001-11": 1}),
    ],
)
def test_samples_of_one_patient_keep_their_own_values_and_one_group(tmp_path, samples, expected):
    clinical = "sample_id,time,event\n" + "".join(f"TCGA-AA-0001-{kind},5,1\n" for kind in ("11", "06", "01"))
    reading = read_files(
        tmp_path, {"clinical.csv": clinical, "m.csv": tcga_matrix()}, samples=samples, omics={"mrna": "m.csv"}
    )
    assert {name[8:]: value for name, value in layer(reading).TP53.items()} == expected
    assert set(reading.cohort.group) == {0}


def test_ids_that_r_made_into_column_names_still_match(tmp_path):
    files = {
        "clinical.csv": "sample_id,time,event\n01BR-1,5,1\nab 2,9,0\n",
        "m.csv": "gene,ab.2,X01BR.1\nTP53,1,2\n",
    }
    assert layer(read_files(tmp_path, files, omics={"mrna": "m.csv"})).TP53.to_dict() == {
        "01BR-1": 2,
        "ab 2": 1,
    }


def test_every_feature_is_kept_under_its_own_name_and_found_by_gene_sets(tmp_path):
    files = {
        "clinical.csv": "sample_id,time,event\na,5,1\nb,9,0\n",
        "m.csv": "id,Entrez_Gene_Id,a,b\nENSG00000141510.18,,1,2\nMYC,,3,4\nMYC,,5,6\n"
        ",1956,7,8\n,,9,9\nKRAS|3845,,1,0\n",
        "sets.gmt": "one\t\tTP53\tmyc\tABSENT\ntwo\t\t1956\tKRAS\n",
        "map.tsv": "ensembl\tsymbol\nENSG00000141510\tTP53\n",
    }
    reading = read_files(tmp_path, files, omics={"mrna": "m.csv"}, gene_sets="sets.gmt", id_map="map.tsv")
    assert list(layer(reading)) == ["ENSG00000141510", "MYC", "MYC#2", "1956", "unnamed", "KRAS|3845"]
    assert reading.cohort.gene_sets == {
        "one": ("ENSG00000141510", "MYC", "MYC#2"),
        "two": ("1956", "KRAS|3845"),
    }


@pytest.mark.parametrize(
    ("ages", "message"),
    [
        ([*range(40, 69), ">89"], 'holds ">89" in line 31, which is not a plain number'),
        ([f"{age} years" for age in range(40, 70)], "30 different values that are not plain numbers"),
        ([""] * 30, "has no value for any patient"),
    ],
)
def test_a_measurement_never_quietly_becomes_a_category(tmp_path, ages, message):
    table = "sample_id,time,event,age\n" + "".join(
        f"p{i:02d},{i},{i % 2},{age}\n" for i, age in enumerate(ages)
    )
    with pytest.raises(UserError, match=message):
        read_files(tmp_path, {"clinical.csv": table}, covariates=["age"])


def test_sample_with_only_missing_cells_lacks_the_layer(tmp_path):
    files = {"clinical.csv": "sample_id,time,event\na,5,1\nb,9,0\n", "m.csv": "id,x,y\na,NA,NA\nb,1,NA\n"}
    found = read_files(tmp_path, files, omics={"mrna": "m.csv"}).cohort.layers["mrna"]
    assert (found.present.tolist(), found.names.tolist(), found.values[found.row[1]].tolist()) == (
        [False, True],
        ["x"],
        [1],
    )


def test_covariate_is_no_feature_of_its_own_table_but_a_gene_of_the_same_name_is(tmp_path):
    files = {
        "clinical.csv": "sample_id,time,event,DFS_MONTHS,EGFR,x\na,5,1,4,1,7\nb,9,0,9,0,8\n",
        "m.csv": "gene,a,b\nEGFR,3,4\n",
    }
    reading = read_files(tmp_path, files, covariates=["EGFR"], omics={"mrna": "m.csv", "own": "clinical.csv"})
    assert (list(layer(reading)), list(layer(reading, "own"))) == (["EGFR"], ["x"])


@pytest.mark.parametrize(("corner", "name"), [("", "patient"), ("", "pid"), ("Unnamed: 0", "sample_id")])
def test_row_numbers_are_never_taken_for_numbered_patients(tmp_path, corner, name):
    files = {
        "clinical.csv": "sample_id,time,event\n1,5,1\n2,9,0\n3,4,1\n",
        "more.csv": f"{corner},{name},age\n1,3,33\n2,1,11\n3,2,22\n",
        "m.csv": f"{corner},{name},TP53\n1,3,0.75\n2,1,0.25\n3,2,0.5\n",
    }
    reading = read_files(
        tmp_path, files, clinical=["clinical.csv", "more.csv"], covariates=["age"], omics={"mrna": "m.csv"}
    )
    assert (layer(reading).to_dict("list"), reading.cohort.covariates.age.tolist()) == (
        {"TP53": [0.25, 0.5, 0.75]},
        [11, 22, 33],
    )


def test_tables_whose_id_columns_have_no_name_are_joined(tmp_path):
    files = {"a.csv": ",age\nb,70\na,50\n", "b.csv": ",time,event\na,5,1\nb,9,0\n"}
    assert read_files(
        tmp_path, files, clinical=list(files), covariates=["age"]
    ).cohort.covariates.age.tolist() == [50, 70]


def test_minus_is_a_level_beside_plus_and_missing_elsewhere(tmp_path):
    table = "sample_id,time,event,er,stage\na,5,1,+,I\nb,9,0,-,-\n"
    covariates = read_files(tmp_path, {"clinical.csv": table}, covariates=["er", "stage"]).cohort.covariates
    assert covariates.fillna("?").to_dict("list") == {"er": ["+", "-"], "stage": ["i", "?"]}


@pytest.mark.parametrize(
    "kinds", [("Paratumor", "Tumor"), ("N", "T"), ("Solid Tissue Normal", "abnormal tumour")]
)
def test_tumour_is_kept_whatever_the_tissues_are_called(tmp_path, kinds):
    table = f"sample_id,case_id,sample_type,time,event\na1,a,{kinds[0]},5,1\na2,a,{kinds[1]},5,1\n"
    assert list(outcomes(read_files(tmp_path, {"clinical.csv": table}))) == ["a2"]


def test_event_that_is_one_or_empty_is_asked_about(tmp_path):
    with pytest.raises(UserError, match="marks only events"):
        events(tmp_path, [1, "", ""])
    assert events(tmp_path, [1, "", ""], observed=[1], censored=[""]) == [True, False, False]
