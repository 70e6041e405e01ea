"""Quantities with units, to and from text."""

import re
from fractions import Fraction

LONGEST_PS = 10**18  # 11.6 days; sums of a few such times still fit 64 bits
LARGEST_BYTES = 1 << 44

_QUANTITY = re.compile(r"([+-]?(?:\d[\d_]{0,40}\.?\d{0,40}|\.\d{1,40})(?:[eE][+-]?\d\d?)?)\s*(\D*)")
TIME_UNITS_PS = {"ps": 1, "ns": 10**3, "us": 10**6, "ms": 10**9, "s": 10**12}
TIME_UNITS_PS |= {"min": 60 * 10**12, "h": 3600 * 10**12}
_PREFIXES = {"": 1} | {p: 1000 ** (i + 1) for i, p in enumerate("kmgt")}
_PREFIXES |= {p + "i": 1024 ** (i + 1) for i, p in enumerate("kmgt")}


def _split(value: object, what: str, example: str) -> tuple[Fraction, str]:
    match = None if isinstance(value, bool) else _QUANTITY.fullmatch(str(value).strip())
    if not match:
        raise ValueError(f"{value!r} is not a {what}; write it like {example}")
    number = Fraction(match[1].replace("_", ""))
    if number < 0:
        raise ValueError(f"a {what} cannot be negative: {value}")
    return number, match[2]


def _wrong_unit(value: object, unit: str, what: str, units: str) -> ValueError:
    problem = f"{unit!r} in {value!r} is not a unit of {what}" if unit else f"{value} needs a unit"
    return ValueError(f"{problem}; use {units}")


def parse_time_ps(value: object) -> int:
    number, unit = _split(value, "time", "1.5us")
    scale = TIME_UNITS_PS.get(unit.replace("\u00b5", "u").replace("\u03bc", "u").lower())
    if scale is None:
        raise _wrong_unit(value, unit, "time", "ps, ns, us, ms, s, min or h")
    if number * scale > LONGEST_PS:
        raise ValueError(f"{value} is past the limit of {format_time(LONGEST_PS)}")
    return round(number * scale)


def parse_size_bytes(value: object) -> int:
    number, unit = _split(value, "size", "256MiB")
    # `Mb` would be bits; `mib` can only be a size typed in a hurry.
    in_bytes = unit.endswith("B") or unit.lower().endswith("ib")
    scale = _PREFIXES.get(unit[:-1].lower()) if in_bytes or not unit else None
    if scale is None:
        raise _wrong_unit(value, unit, "size", "B, KiB, MiB, GiB, TiB, kB, MB, GB or TB")
    if (number * scale).denominator != 1:
        raise ValueError(f"{value} is not a whole number of bytes")
    if number * scale > LARGEST_BYTES:
        raise ValueError(f"{value} is past the limit of {format_size(LARGEST_BYTES)}")
    return int(number * scale)


def parse_rate_bytes_per_s(value: object) -> int:
    number, unit = _split(value, "rate", "400Gb/s or 50GB/s")
    match = re.fullmatch(r"([kKMGT]i?)?(B|b|bit)(/s|ps)", unit)
    if not match:
        raise _wrong_unit(value, unit, "rate", "GB/s (bytes) or Gb/s (bits), with k, M, G or T")
    rate = number * _PREFIXES[(match[1] or "").lower()] / (1 if match[2] == "B" else 8)
    if not 10**6 <= rate <= 10**18:
        raise ValueError(f"{value} is outside the limits of 1MB/s to 1000000TB/s")
    return round(rate)


def parse_frequency_hz(value: object) -> int:
    number, unit = _split(value, "frequency", "1410MHz")
    scale = {"hz": 1, "khz": 10**3, "mhz": 10**6, "ghz": 10**9}.get(unit.lower())
    if scale is None:
        raise _wrong_unit(value, unit, "frequency", "MHz or GHz")
    if not 10**3 <= number * scale <= 10**12:
        raise ValueError(f"{value} is outside the limits of 1kHz to 1000GHz")
    return round(number * scale)


def parse_flops_per_s(value: object) -> int:
    number, unit = _split(value, "compute rate", "312TFLOP/s")
    match = re.fullmatch(r"([gtp])flop(s|/s)", unit.lower())
    if not match or not 0.001 <= number <= 10**6:
        raise _wrong_unit(value, unit, "compute rate", "GFLOP/s, TFLOP/s or PFLOP/s")
    return round(number * 1000 ** (3 + "gtp".index(match[1])))


def parse_energy_fj(value: object) -> int:
    number, unit = _split(value, "energy", "5pJ/bit")
    match = re.fullmatch(r"([fpn])j/b(it)?", unit.lower())
    if not match or "/B" in unit.removesuffix("/Bit") or number > 10**6:
        raise _wrong_unit(value, unit, "energy", "fJ/bit, pJ/bit or nJ/bit")
    return round(number * 1000 ** "fpn".index(match[1]))


def _scaled(value: float, units: dict[str, int]) -> str:
    unit = next((u for u in reversed(units) if abs(value) >= units[u]), next(iter(units)))
    return f"{value / units[unit]:.5g} {unit}"


def format_time(time_ps: float) -> str:
    return _scaled(time_ps, {unit: TIME_UNITS_PS[unit] for unit in ("ns", "us", "ms", "s")})


def format_size(size_bytes: float) -> str:
    names = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
    return _scaled(size_bytes, {name: 1024**power for power, name in enumerate(names)})


def format_rate(bytes_per_s: float) -> str:
    return _scaled(bytes_per_s, {"MB/s": 10**6, "GB/s": 10**9, "TB/s": 10**12})
