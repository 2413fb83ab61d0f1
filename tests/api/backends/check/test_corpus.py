"""Every fault of the corpus is found, and no corrected twin is flagged."""

import pytest

import clcuda.api as cu
from tests.support.faults import CASES


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_fault_is_found_and_its_twin_is_clean(case):
    with cu.device("check:nan" if case.kind == "nan" else "check"):
        with pytest.raises(cu.KernelError) as caught:
            case.run(faulty=True)
        case.run(faulty=False)
    error = caught.value
    assert (error.kind, error.kernel) == (case.kind, case.name), error
    assert error.line and "prelude" not in str(error) and "fix: " in str(error)
