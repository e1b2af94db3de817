"""Write the stored models that every later release must load.

Run ``python tests/persistence/make_stored_models.py`` once for each new format. The
files of a released format are never written again.
"""

import argparse
import json
import pickle
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent


def write_models(models, folder):
    """Write each model in both forms, and the forecasts that it gives now."""
    import skdistreg
    from tests.persistence.tables import forecasts, table_for

    folder.mkdir(parents=True, exist_ok=True)
    for name, model in models.items():
        skdistreg.save(model, folder / f"{name}.skd")
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(model, protocol=4))
        expected = {k: v.tolist() for k, v in forecasts(model, table_for(name)).items()}
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")


def main(arguments=None):
    from skdistreg._storage._format import FORMAT
    from tests.persistence.models import fit_models

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=HERE / f"stored/format{FORMAT}")
    parser.add_argument("--overwrite", action="store_true", help="before a release")
    options = parser.parse_args(arguments)
    if any(options.folder.glob("*")) and not options.overwrite:
        parser.error(f"{options.folder} has files; --overwrite replaces them")
    write_models(fit_models(), options.folder)
    size = sum(path.stat().st_size for path in options.folder.iterdir())
    print(f"Wrote {size:,} bytes to {options.folder}")


if __name__ == "__main__":
    sys.path.insert(0, str(HERE.parents[1]))  # pickles name tests.persistence.models
    main()
