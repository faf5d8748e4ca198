"""SPSS, Stata and SAS keep a date as a number, and only its display format says so.

pyreadstat knows few of those formats, and fails on a date past the year 9999.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

_SECONDS = {"ms": 0.001, "s": 1, "day": 86_400}
_MONTHS = {"month": 1, "quarter": 3, "half": 6}
_FARTHEST = 9e12  # seconds from 1970 that fit in a count of microseconds


class Clock(NamedTuple):
    unit: str
    origin: str = "1960-01-01"

    def timestamps(self, array: pa.Array) -> pa.Array:
        counts = array.cast(pa.float64()).to_numpy(zero_copy_only=False)
        seconds = self._seconds(np.nan_to_num(counts).clip(-1e15, 1e15)).clip(-_FARTHEST, _FARTHEST)
        milliseconds = np.round(seconds * 1000).astype(np.int64)
        return pa.array(milliseconds, pa.timestamp("ms"), mask=np.isnan(counts))

    def _seconds(self, counts: np.ndarray) -> np.ndarray:
        """Since 1970."""
        if self.unit in _SECONDS:
            return counts * _SECONDS[self.unit] + np.datetime64(self.origin, "s").astype(np.int64)
        if self.unit in _MONTHS:
            return self._start_of_month(counts * _MONTHS[self.unit])
        years, weeks = np.divmod(counts, 52)  # Stata's weeks begin anew each year
        return self._start_of_month(12 * years) + weeks * 7 * _SECONDS["day"]

    def _start_of_month(self, months: np.ndarray) -> np.ndarray:
        starts = np.datetime64(self.origin, "M") + months.clip(-1e7, 1e7).astype("timedelta64[M]")
        return starts.astype("datetime64[s]").astype(np.float64)


_WIDTH = r"\d*\.?\d*"
_SAS_MOMENTS = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|[BE]8601(D[NTXZ]|LX)|IS8601D[NTZ]|NLDATM[A-Z]*"
)
_SAS_DAYS = (
    r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|[BE]8601DA|IS8601DA|WEEKDAT[EX]|WORDDAT[EX]|MONYY|YYMON"
    r"|JULIAN|NLDATE[A-Z]*|EURDF(DD|DE|MY|WDX|WKX)|YEAR|QTRR?|MONTH|MONNAME|WEEK[UVW]|DAY|WEEKDAY|DOWNAME|JULDAY"
)
# A time of day, or a duration, is left as a number: in SPSS and SAS, of seconds.
_CLOCKS = {
    "SPSS": {rf"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR){_WIDTH}": Clock("s", "1582-10-14")},
    "SAS": {rf"(?i:{_SAS_MOMENTS}){_WIDTH}": Clock("s"), rf"(?i:{_SAS_DAYS}){_WIDTH}": Clock("day")},
    "Stata": {
        r"%-?t[cC].*": Clock("ms"),
        r"%-?t?d.*": Clock("day"),
        r"%-?tw.*": Clock("week"),
        r"%-?tm.*": Clock("month"),
        r"%-?tq.*": Clock("quarter"),
        r"%-?th.*": Clock("half"),
    },
}


def clock_of(program: str, display: str) -> Clock | None:
    """None unless the display format is one of dates."""
    return next((clock for formats, clock in _CLOCKS[program].items() if re.fullmatch(formats, display)), None)
