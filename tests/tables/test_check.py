import re

import numpy as np
import pandas as pd

from support.cluster import run


def test_check_shows_roles_missing_cells_and_limits(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((12, 3)), columns=["age", "bmi", "rare"])
    frame.loc[:1, "bmi"], frame.loc[1:, "rare"], frame.loc[5, "age"] = np.nan, 0, 90
    frame.assign(patient_id=range(12), sex="f", lab=None).to_csv(tmp_path / "t.csv", index=False)
    said = run("fedpca", "check", tmp_path / "t.csv", "-k", 2)
    for line in (
        r"12 rows and 4 features",
        r"'patient_id' +label \(named like an ID\)",
        r"'sex' +label \(text\)",
        r"'bmi' +feature, 2 missing",
        r"'lab' +feature, empty",
        r"readable: .*the names of its features",
        r"It has 4 features: 'age'",
        r"masked: only if another site lacks some of its features",
        r"met +10 rows or more",
        r"NOT MET +in each feature, 5 rows or more differ from the rest: 'rare', 'lab'",
        r"NOT MET +no row stands alone.*set aside: 1 that stand alone",
    ):
        assert re.search(line, said), line
