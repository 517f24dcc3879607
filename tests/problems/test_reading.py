import gzip
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import playout as po
from playout.problems.sheets.cells import label
from playout.problems.sheets.labels import read_identifiers, read_labels
from playout.problems.sheets.sheet import read_sheet
from playout.problems.sheets.writing import write_csv

CLEAN = """state,action,next_state,probability,reward,done
new,run,new,0.75,10.5,false
new,run,usé,0.25,10,false
new,fix,new,1,-2.25,false
usé,run,usé,0.5,4,false
usé,run,scrap,0.5,-30,true
usé,fix,new,1,-5,false
"""
ANSWER = ["new", "usé", "scrap"], ["run", "fix"], [10.375, -2.25, -13, -5, 0, 0], [0, 0, 0.5, 0, 1, 1]


def answer(source):
    table = po.problem(source)
    return table.states, table.actions, table.transitions.reward.tolist(), table.transitions.ending.tolist()


def saved(folder, text, name="table.csv"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n", 3),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace("\n", ";\n").replace("done;", "done;note, if any"),
        CLEAN.replace(",", ", ").replace("action", '"action"'),
        CLEAN.replace(",", ";").replace(".", ","),
        "Wear, by state, 2024\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        "sep=,\n" + CLEAN.replace("\n", ",\n") + ",,,,,,\n",
        CLEAN.replace("\n", "\n\n  \n"),
        CLEAN.replace("next_state,probability", " Next State ,PROBABILITY").replace("true", "TRUE"),
        CLEAN.replace("usé", "use\u0301", 1).replace("-", "\u2212").replace("0.75", "75%"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert answer(saved(tmp_path, text)) == ANSWER


def test_every_format_gives_the_same_table(tmp_path):
    frame = pd.read_csv(saved(tmp_path, CLEAN))
    columns = frame.to_dict("list")
    pl.DataFrame(columns).write_parquet(tmp_path / "table.parquet")
    lines = saved(tmp_path, "\n".join(map(json.dumps, frame.to_dict("records"))), "table.jsonl")
    packed = saved(tmp_path, gzip.compress(CLEAN.encode()), "table.CSV.gz")
    frames = frame, frame.convert_dtypes(), frame.astype("category"), frame.set_index(["state", "action"])
    frames += pl.DataFrame(columns), pl.DataFrame(columns).cast({"state": pl.Categorical})
    for source in *frames, str(tmp_path / "table.parquet"), lines, packed:
        assert answer(source) == ANSWER


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_path_is_taken_literally(tmp_path, suffix):
    folder = tmp_path / "x=7" / "it's"
    folder.mkdir(parents=True)
    for name, value in ("log[1]", 1), ("log1", 2):
        with (folder / f"{name}.{suffix}").open("wb") as file:
            getattr(pl.DataFrame({"x": [value]}), f"write_{suffix}")(file)
    assert read_sheet(folder / f"log[1].{suffix}").numbers("x").tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", "n/a"), "row 3, column 'probability': 'n/a' is not a number"),
        (
            "Title\n\n" + CLEAN.replace("\nusé,fix,new,1,-5", "\n\n,,\nusé,fix,new,1,"),
            "row 11, column 'reward'.*missing",
        ),
        (CLEAN.replace("-30", "inf"), "row 6, column 'reward'.*infinite"),
        (CLEAN.replace("true", "maybe"), "row 6, column 'done': 'maybe'"),
        (CLEAN.replace("0.75", "1.75"), "row 2: the probability is 1.75"),
        (CLEAN.replace("0.75", "0.7"), r"state 'new', action 'run' \(.*row 2\) sum to 0.95"),
        (CLEAN.replace("true", "false"), "row 6: the next state 'scrap' has no allowed action"),
        (CLEAN.replace("10.5", "10,5"), "Line: 2"),
        (CLEAN.replace("10.5", '"1,050"'), "decimals or thousands"),
        (
            CLEAN.replace(",", ";").replace(".", ",").replace(";4;", ";4.000;"),
            "row 5, column 'reward'.*point",
        ),
        (CLEAN.replace("reward", "rewards"), "no column 'reward'.*Did you mean 'rewards'"),
        (CLEAN.replace("done", "reward"), "2 columns"),
        (CLEAN + "Total,,,4,-12.75,\n", "row 8"),
        (CLEAN.encode("cp1252"), "UTF-8"),
        (CLEAN.split()[0], "no rows"),
        ("", "empty"),
        (CLEAN.replace("10.5", '"1,050.5"'), "row 2, column 'reward'.*without thousands separators"),
        pytest.param("Title\n" * 100 + CLEAN, "among the first 100 lines", id="late header"),
        pytest.param("x" * 2_000_001, "over 2 MB", id="endless line"),
        pytest.param(CLEAN * 20 + "x" * 4_000_001, "over 2 MB", id="endless later line"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(po.PlayoutError, match=message):
        po.problem(saved(tmp_path, text))


@pytest.mark.parametrize("note", ['"open', '"open\n2,"b', "# comment", '5" pipe', '"two\n\nlines"'])
def test_no_row_is_lost_silently(tmp_path, note):
    text = f"x,note\n1,{note}\n3,c\n4,d\n"
    try:
        assert read_sheet(saved(tmp_path, text)).numbers("x").tolist() == [1, *[2] * ("2," in note), 3, 4]
    except po.PlayoutError as error:
        assert note.startswith('"open') and "quote" in str(error)


@pytest.mark.parametrize("name", ["absent.csv", "bad.parquet", "bad.jsonl", "bad.csv.gz", "bad.xlsx"])
def test_an_unreadable_file(tmp_path, name):
    if name.startswith("bad"):
        saved(tmp_path, "not what it says", name)
    with pytest.raises(po.PlayoutError, match=f"Cannot read .*{name}"):
        read_sheet(tmp_path / name)


def test_labels_keep_their_kind(tmp_path):
    sheet = read_sheet(saved(tmp_path, 'a,b,c\n1,1.0,1.1\n007,"(1, 2)",1.10\nNA,2.5,2\n'))
    values, (a, b) = read_labels(sheet, "a", "b")
    assert [values[code] for code in (*a, *b)] == [1, "007", "NA", 1, (1, 2), 2.5]
    assert set(read_labels(sheet, "c").values) == {"1.1", "1.10", 2}


def test_a_state_may_span_columns():
    sheet = read_sheet({"row": [1, 0, 1], "On hand": list("aba"), "r": [0, None, 5], "h": ["b", None, "a"]})
    values, (state, after) = read_labels(sheet, ["row", "on_hand"], ["r", "h"], blank=np.arange(3) == 1)
    assert values == [(0, "b"), (1, "a"), (5, "a")] and values[1].on_hand == "a"
    assert state.tolist() == [1, 0, 1] and after.tolist() == [0, -1, 2]


def test_times_are_ordered_as_times(tmp_path):
    sheet = read_sheet(
        saved(tmp_path, "t,n,d\n2024-01-02 09:00+05:00,10,1/2/24\n2024-01-02T08:00Z,9.5,2/1/24\n")
    )
    assert sheet.times("t").argmin() == 0 and sheet.times("n").argmin() == 1
    with pytest.raises(po.PlayoutError, match="row 2, column 'd'"):
        sheet.times("d")


def test_written_text_stays_text_and_reads_back(tmp_path):
    values = [
        "=1+1",
        "+x",
        "-",
        "@a",
        "\tb",
        "007",
        "12",
        "1/2",
        "'=1",
        "'tis",
        "true",
        "a,b",
        'q"',
        "x\ny",
        " é",
        "",
    ]
    values += [-3, 1e-7, 1.5e300, True, (1, ("a", 2.5)), (0, frozenset({1, 2})), frozenset()]
    write_csv(tmp_path / "out.csv", {"=name": values, "x": np.arange(len(values)) / -7})
    cells = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert not any(text[0] in "=+-@\t0123456789" for text in (*cells.columns, *cells.iloc[:16, 0]))
    sheet = read_sheet(tmp_path / "out.csv")
    found, (codes,) = read_labels(sheet, "=name")
    assert [found[code] for code in codes] == values
    assert np.array_equal(sheet.numbers("x"), np.arange(len(values)) / -7)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = saved(tmp_path, "old")
    with pytest.raises(ValueError, match="shorter"):
        write_csv(path, {"a": [1, 2], "b": [1]})
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 1


def test_a_full_temporary_folder_is_named(tmp_path):
    resource = pytest.importorskip("resource")
    path, limits = saved(tmp_path, CLEAN * 1000), resource.getrlimit(resource.RLIMIT_FSIZE)
    read_sheet(path)  # Imports may write.
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(po.PlayoutError, match=r"temporary copy .* TMPDIR"):
            read_sheet(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_json_text_is_not_taken_for_a_date(tmp_path):
    sheet = read_sheet(saved(tmp_path, '{"t": "05-01-2024"}\n{"t": "01-02-2024"}\n', "log.jsonl"))
    assert read_labels(sheet, "t").values == ["01-02-2024", "05-01-2024"]


@pytest.mark.parametrize("blank", ["u2", "", None])
def test_text_identifiers_are_numbered_alike_from_every_source(tmp_path, blank):
    columns = {"id": ["u2", "é", "12", "u10", blank, "U2"], "x": range(6)}
    pl.DataFrame(columns).write_parquet(tmp_path / "log.parquet")
    pl.DataFrame(columns).write_csv(tmp_path / "log.csv")
    for source in columns, pl.DataFrame(columns), tmp_path / "log.parquet", tmp_path / "log.csv":
        if blank:
            assert read_identifiers(read_sheet(source), "id").tolist() == [3, 4, 0, 2, 3, 1]
        else:
            with pytest.raises(po.PlayoutError, match=r"row [456], column 'id'.*missing"):
                read_identifiers(read_sheet(source), "id")


@pytest.mark.parametrize(
    "value", [(1, -2.5e-7), ("a, 1)", 3), ("it's", ('"', 0)), (frozenset({1, 2}), None, True), ((), 10**30)]
)
def test_a_printed_tuple_is_read_back(value):
    assert label(repr(value)) == value


def test_cells_of_one_form_keep_their_own_numbers():
    texts = [f"S(board=array([{n}, 2], shape=(2,)), turn={n + 5}, gear=Gear.LOW)" for n in (0, 1)]
    assert list(map(label, texts)) == [((0, 2), 5, "Gear.LOW"), ((1, 2), 6, "Gear.LOW")]
