"""What the checks have found so far, and the choice of a fix for each cause."""

from collections.abc import Iterable
from contextlib import suppress

import attrs

from ur_py import registry
from ur_py.adapter.advice import Remedy, advice_of
from ur_py.checks.doctor.remedies import GENERAL
from ur_py.checks.doctor.survey import Card, Survey
from ur_py.info import AdapterError
from ur_py.masks.rule import Finding


@attrs.frozen
class Diagnosis:
    """`notes` are no fault: what is absent or hidden on purpose, harmless, or not checked."""

    findings: list[Finding]
    notes: list[str]


class Case:
    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.origin = survey.origin
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        # What a finding or a note already accounts for.
        self.explained_backends: set[str] = set()
        self.explained_cards: set[Card] = set()
        self.narrow_cards: set[Card] = set()

    def _applies(self, remedy: Remedy) -> bool:
        with suppress(AdapterError):  # the kernel's files cannot be read
            return not remedy.only_if or remedy.only_if(self.survey.machine, self.origin.env)
        return False

    def remedy(
        self, vendor: registry.Vendor | None, causes: Iterable[str | None], detail: str = ""
    ) -> Remedy:
        """The fix for the first cause that has one. The last cause must be in the general table."""
        rows = (*advice_of(vendor).remedies, *GENERAL)
        fitting = (row for cause in causes for row in rows if row.cause == cause)
        found = next(filter(self._applies, fitting))
        return found._replace(fix=found.fix.replace("{detail}", detail))

    def report(self, remedy: Remedy, cause: str) -> None:
        """Causes that have one fix make one finding."""
        for place, known in enumerate(self.findings):
            if (known.code, known.fix) == (remedy.code, remedy.fix):
                self.findings[place] = attrs.evolve(known, cause=f"{known.cause} {cause}.")
                return
        self.findings.append(Finding(remedy.code, f"{cause}.", remedy.fix))
