import pytest

import fastmc


def test_a_study_needs_only_the_columns_that_it_resamples(tmp_path):
    (tmp_path / "a.csv").write_text("y,ticket\n1,11\n2,AB 12\n6,13\n")

    def truth(**entry):
        population = {"n": 20, "rows": {"dist": "resample", "file": "a.csv", **entry}}
        study = fastmc.Study(
            population=population, analysis={"formula": "y ~ 1"}, methods={}, folder=tmp_path
        )
        return fastmc.run(study, replications=2, progress=False).estimates()["truth"].iloc[0]

    assert truth(columns=["y"]) == pytest.approx(3)
    with pytest.raises(fastmc.InputError, match="'ticket' has 'AB 12'"):
        truth()
