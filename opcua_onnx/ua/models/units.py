"""Units as people type them, and their UN/CEFACT codes for EngineeringUnits (Part 8, 5.6.3)."""

from typing import Any

from asyncua import ua

_NAMESPACE = "http://www.opcfoundation.org/UA/units/un/cefact"

# code | symbol | name | other spellings
_TABLE = """
CEL|°C|degree Celsius|degC celsius
FAH|°F|degree Fahrenheit|degF fahrenheit
KEL|K|kelvin|
P1|%|percent|pct
59|ppm|part per million|
C62|1|one|
BAR|bar|bar|
MBR|mbar|millibar|
PAL|Pa|pascal|
A97|hPa|hectopascal|
KPA|kPa|kilopascal|
MPA|MPa|megapascal|
PS|lbf/in²|pound-force per square inch|psi
ATM|atm|standard atmosphere|
MTR|m|metre|
CMT|cm|centimetre|
MMT|mm|millimetre|
4H|µm|micrometre|
KMT|km|kilometre|
INH|in|inch|
FOT|ft|foot|
MTK|m²|square metre|
MTQ|m³|cubic metre|
LTR|l|litre|L
MLT|ml|millilitre|mL
SEC|s|second|
C26|ms|millisecond|
B98|µs|microsecond|
C47|ns|nanosecond|
MIN|min|minute|
HUR|h|hour|
DAY|d|day|days
MTS|m/s|metre per second|
C16|mm/s|millimetre per second|
IU|in/s|inch per second|
2X|m/min|metre per minute|
KMH|km/h|kilometre per hour|
MSK|m/s²|metre per second squared|
K40|gn|standard acceleration of free fall|
HTZ|Hz|hertz|
KHZ|kHz|kilohertz|
MHZ|MHz|megahertz|
RPM|r/min|revolutions per minute|rpm RPM
C94|min⁻¹|reciprocal minute|1/min
C81|rad|radian|
2A|rad/s|radian per second|
DD|°|degree|deg
KGM|kg|kilogram|
GRM|g|gram|
MGM|mg|milligram|
TNE|t|tonne|
LBR|lb|pound|
KGS|kg/s|kilogram per second|
E93|kg/h|kilogram per hour|
E18|t/h|tonne per hour|
MQH|m³/h|cubic metre per hour|
Q40|Nm³/h|normalized cubic metre per hour|
G2|gal (US) /min|US gallon per minute|gpm
2L|ft³/min|cubic foot per minute|cfm
MQS|m³/s|cubic metre per second|
G51|l/s|litre per second|L/s
L2|l/min|litre per minute|L/min
E32|l/h|litre per hour|L/h
KMQ|kg/m³|kilogram per cubic metre|
GP|mg/m³|milligram per cubic metre|
M1|mg/l|milligram per litre|mg/L
NEW|N|newton|
B47|kN|kilonewton|
NU|N·m|newton metre|Nm
JOU|J|joule|
KJO|kJ|kilojoule|
3B|MJ|megajoule|
WHR|W·h|watt hour|Wh
KWH|kW·h|kilowatt hour|kWh
MWH|MW·h|megawatt hour|MWh
WTT|W|watt|
KWT|kW|kilowatt|
MAW|MW|megawatt|
D54|W/m²|watt per square metre|
KVA|kV·A|kilovolt ampere|kVA
VLT|V|volt|
2Z|mV|millivolt|
KVT|kV|kilovolt|
AMP|A|ampere|
B22|kA|kiloampere|
4K|mA|milliampere|
OHM|Ω|ohm|
2N|dB|decibel|
"""
_PLAIN = str.maketrans(
    {"²": "2", "³": "3", "µ": "u", "\N{GREEK SMALL LETTER MU}": "u", "^": None, "º": "°", "\N{OHM SIGN}": "Ω"}
)
_UNITS = {
    spelling.translate(_PLAIN): (code, symbol, name)
    for code, symbol, name, others in (line.split("|") for line in _TABLE.strip().splitlines())
    for spelling in (symbol, name, *others.split())
}


def engineering_units(unit: str) -> Any:
    """A unit that has no code here is shown as typed, with the UnitId -1 that the specification gives for none."""
    code, symbol, name = _UNITS.get(unit.translate(_PLAIN), ("", unit, unit))
    return ua.EUInformation(
        _NAMESPACE, int.from_bytes(code.encode()) or -1, ua.LocalizedText(symbol), ua.LocalizedText(name)
    )
