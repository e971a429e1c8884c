"""The numbers in which Stata and SPSS store dates, times and durations."""

import re
from datetime import datetime
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fastmc.errors import InputError
from fastmc.files.typed_files import TEXT_TYPES

DAY = 86_400  # seconds


class Clock(NamedTuple):
    formats: str
    kind: Literal["date", "moment", "time"]
    origin: datetime
    seconds: float  # in one stored unit
    earliest: datetime = datetime.min


STATA, SPSS = datetime(1960, 1, 1), datetime(1582, 10, 14)
# SPSS counts seconds, so a code of up to nine digits falls in the decades after its origin.
FIRST_REAL_SPSS_DATE = datetime(1615, 1, 1)
CLOCKS = [
    Clock(r"%t?d|%tdD_m_Y|%tdCCYY-NN-DD", "date", STATA, DAY),
    Clock(r"%t[cC]", "moment", STATA, 0.001),
    Clock(r"%tcHH:MM(:SS)?", "time", STATA, 0.001),
    Clock(r"[AEJS]?DATE[\d.]*", "date", SPSS, 1, FIRST_REAL_SPSS_DATE),
    Clock(r"(DATETIME|YMDHMS)[\d.]*", "moment", SPSS, 1, FIRST_REAL_SPSS_DATE),
    Clock(r"D?TIME[\d.]*", "time", SPSS, 1),
]


def stored_times(name: str, stored: pa.Array, display_format: str | None) -> pa.Array | None:
    """The dates, times of day or durations that a column stands for, or None for any other format."""
    clock = next((clock for clock in CLOCKS if re.fullmatch(clock.formats, display_format or "")), None)
    if clock is None or stored.type in TEXT_TYPES:
        return None
    seconds = pc.multiply(stored.cast(pa.float64()), float(clock.seconds))
    least, most = ((limit - clock.origin).total_seconds() for limit in (clock.earliest, datetime.max))
    impossible = stored.filter(pc.or_(pc.less(seconds, least), pc.greater_equal(seconds, most)))
    if len(impossible):
        codes = pc.unique(impossible).to_pylist()[:10]
        raise InputError(
            f"column {name!r} has {', '.join(map(str, codes))} among dates; correct it, "
            f"or give {' '.join(f'--missing {code}' for code in codes)} if it means missing"
        )
    microseconds = pc.round(pc.multiply(seconds, 1e6)).cast(pa.int64(), safe=False)
    if clock.kind == "time":
        within_a_day = pc.all(pc.and_(pc.greater_equal(seconds, 0), pc.less(seconds, DAY))).as_py()
        return microseconds.cast(pa.time64("us") if within_a_day else pa.duration("us"))
    moments = pc.add(pa.scalar(clock.origin, pa.timestamp("us")), microseconds.cast(pa.duration("us")))
    return moments.cast(pa.date32(), safe=False) if clock.kind == "date" else moments
