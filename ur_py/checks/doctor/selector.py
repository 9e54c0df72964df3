"""ONEAPI_DEVICE_SELECTOR."""

import warnings

from ur_py import registry
from ur_py.checks.doctor.case import Case
from ur_py.device.objects import family, roots
from ur_py.device.selector import Selector
from ur_py.info import InvalidValueError
from ur_py.info.errors import short_list
from ur_py.masks.rule import Finding
from ur_py.masks.text import setting


def check_selector(case: Case) -> None:
    origin, variable = case.origin, registry.SELECTOR_VARIABLE
    text = origin.env.get(variable, "")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            selector = Selector(origin, text, from_variable=True)
        except InvalidValueError as error:
            causes = [str(error)]
        else:
            causes = [str(warning.message) for warning in caught]
            listed = (d for name in registry.WILDCARD for d in roots(origin.adapters[name]))
            if dropped := [d.label for d in listed if not any(map(selector.accepts, family(d)))]:
                case.notes.append(f"{setting(variable, text)} leaves out {short_list(dropped)}")
    fix = f"Correct or unset {variable}."
    case.findings += [Finding("bad-selector", cause, fix) for cause in causes]
