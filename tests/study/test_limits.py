"""Each limit on a study's text, from both sides."""

import pytest

import fastmc
from fastmc import InputError
from fastmc.study.frozen import DEEPEST
from fastmc.study.grid import MOST_ENTRIES, substitute
from tests.studies import small

STUDY = """
methods = {}
analysis = { formula = "y ~ 1" }
population = { n = 10, y = { dist = "normal" } }
"""


def load(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text + STUDY)
    return fastmc.load_study(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    "text",
    [
        "a." * 1_000_000 + "a = 1",
        "[" + '"a" . ' * 500_000 + "a]",
        "grid = { " + "'a'." * 500_000 + "a = 1 }",
        'name = """ " """\n' + "a." * 1_000_000 + "a = 1",
        "grid.a = " + "[" * 100_000 + "]" * 100_000,
        "grid.a = " + "{ a = " * 100 + "1" + " }" * 100,
    ],
    ids=["key", "header", "inline", "after a text", "lists", "tables"],
)
def test_deep_files_are_refused(text, tmp_path):
    with pytest.raises(InputError, match="nested at most 30 deep"):
        load(tmp_path, text)


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_dots_in_texts_and_comments_are_no_keys(quote, tmp_path):
    dots = "a." * 1000
    assert load(tmp_path, f"# {dots}\ndescription = {quote}{dots}{quote}").description == dots


@pytest.mark.parametrize(
    "text", ['a = "' + '\\"' * 1_000_000, "seed = " + "1" * 100_000], ids=["text", "number"]
)
def test_long_broken_values_are_refused(text, tmp_path):
    with pytest.raises(InputError, match="not valid TOML"):
        load(tmp_path, text)


def test_many_dotted_keys(tmp_path):
    with pytest.raises(InputError, match="at most 500,000 dots"):
        load(tmp_path, "".join(f"k{i}{'.a' * 25} = 1\n" for i in range(20_001)))


def test_a_table_that_holds_itself():
    table = {}
    table["again"] = table
    with pytest.raises(InputError, match="nested"):
        small(population=table)


def chain(length, copies=1):
    levels = {f"f{i}": f"$f{i + 1}" if copies == 1 else [f"$f{i + 1}"] * copies for i in range(length - 1)}
    return levels | {f"f{length - 1}": 7}


def test_chains_of_references():
    assert substitute("$f0", chain(DEEPEST), set()) == 7
    for length in (DEEPEST + 1, 5000):
        with pytest.raises(InputError, match="nested at most"):
            substitute("$f0", chain(length), set())
    with pytest.raises(InputError, match="a -> b -> a"):
        substitute("$a", {"a": "$b", "b": ["$a"]}, set())


def test_references_that_multiply():
    assert len(substitute([0] * (MOST_ENTRIES - 1), {}, set())) == MOST_ENTRIES - 1
    for template, values in (("$f0", chain(12, 10)), (["$text"] * 6, {"text": "a" * 1_000_000})):
        with pytest.raises(InputError, match="at most 1,000,000 values and 5,000,000 characters"):
            substitute(template, values, set())


def test_a_cell_holds_no_more_estimates_than_can_be_summarised():
    population = {"n": 20, "x": {"dist": "normal"}, "y": {"dist": "normal"}}
    study = fastmc.Study(population=population, analysis={"formula": "y ~ x"}, methods={"listwise": {}})
    study.replace(replications=5_000_000).check_rows(study.methods)
    with pytest.raises(fastmc.InputError, match="5,000,000 replications of 2 methods and 2 terms"):
        fastmc.run(study, replications=5_000_001)
