"""Load the cases in `cases/`, whose values come from mpmath or closed forms."""

import json
from pathlib import Path

import pytest
import sympy as sp

import bayesasym as ba


def cases(name):
    loaded = json.loads((Path(__file__).parent / "cases" / f"{name}.json").read_text())
    return pytest.mark.parametrize(
        "case", loaded, ids=[c.get("name", c.get("model")) for c in loaded]
    )


def model_of(case):
    if "model" in case:
        return getattr(ba.models, case["model"])()
    formula, space = sp.sympify(case["log_density"]), sp.sympify(case["sample_space"])
    return ba.Model(formula, case["parameter_space"], space)


def prior_of(case):
    return ba.Prior(sp.sympify(case["prior_density"]), case["prior_support"])


def posterior_of(case):
    return ba.Posterior(model_of(case), prior_of(case), case["data"], case.get("counts"))
