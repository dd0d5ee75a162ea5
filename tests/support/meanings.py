"""Values of each library, with variants in which one piece of meaning changes, or only the layout does.

A family takes a random generator and returns (base, changed, same). `changed` and `same` map a name to a variant of
`base`, or to a pair of values.
"""

import collections
import dataclasses
import datetime as dt
import enum
import io
import json
import time
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath, PureWindowsPath
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

FAMILIES = {}
NEEDS = {}


class Pair(NamedTuple):
    golden: object
    actual: object


def family(*modules):
    def register(function):
        name = function.__name__.removeprefix("of_")
        FAMILIES[name], NEEDS[name] = function, modules
        return function

    return register


def numbers(rng, *shape):
    """Distinct numbers that every version of numpy draws alike."""
    size = int(np.prod(shape))
    return (np.argsort(rng.random(size)) + 1.5).reshape(shape)


@family("pandas")
def of_pandas(rng):
    import pandas as pd

    x = numbers(rng, 3, 2)
    days = ["2024-03-30", "2024-03-31", None]
    base = pd.DataFrame(x, columns=["lo", "hi"], index=pd.Index([10, 20, 30], name="step")).assign(
        id=[2**53, 1, 2],
        count=pd.array([0, None, 2], "Int64"),
        word=["a", None, ""],
        size=pd.Categorical(["s", "l", None], ["s", "m", "l"]),
        bin=pd.cut([1, 2, 3], [0, 2, 4]),
        when=pd.to_datetime(days).tz_localize("Europe/Paris"),
        day=pd.to_datetime(days),
        took=pd.to_timedelta([1, 2, 3], "s"),
        year=pd.PeriodIndex(["2001", "2002", "2003"], freq="Y"),
        price=[Decimal("1.50"), None, Decimal(2)],
        any=[1, "one", 1.5],
    )

    def with_null(number):
        return pd.MultiIndex([[number], ["a"]], [[0, -1], [0, 0]])

    def mapped(crs):
        frame = type("Map", (pd.DataFrame,), {"_metadata": ["crs"]})(x)
        frame.crs = crs
        return frame

    noted = base.copy()
    noted.attrs["unit"] = "m"
    levels = pd.MultiIndex.from_arrays([["a", "a", "b"], [1, 2, 1]], names=["group", "run"])
    changed = {
        "names": base.rename(columns={"lo": "hi", "hi": "lo"}),
        "order": base[base.columns[::-1]],
        "index": base.set_axis(base.index + 1),
        "index name": base.rename_axis("epoch"),
        "columns' name": base.rename_axis(columns="field"),
        "a large id": base.assign(id=[2**53 + 1, 1, 2]),
        "dtype": base.astype({"lo": "float32"}),
        "nullable dtype": base.astype({"id": "Int64"}),
        "null for zero": base.assign(count=pd.array([None, None, 2], "Int64")),
        "null for empty": base.assign(word=["a", None, None]),
        "unused category": base.assign(size=base["size"].cat.remove_unused_categories()),
        "order of categories": base.assign(size=base["size"].cat.reorder_categories(["l", "m", "s"])),
        "ordered": base.assign(size=base["size"].cat.as_ordered()),
        "bin": base.assign(bin=pd.cut([1, 3, 3], [0, 2, 4])),
        "closed side": base.assign(bin=pd.cut([1, 1, 3], [0, 2, 4], right=False)),
        "zone": base.assign(when=base["when"].dt.tz_convert("Europe/Rome")),
        "nanosecond": base.assign(day=base["day"] + pd.Timedelta(1, "ns")),
        "period": base.assign(year=base["year"].dt.asfreq("M", "start")),
        "decimal": base.assign(price=[Decimal("1.51"), None, Decimal(2)]),
        "type of an object": base.assign(any=[1.0, "one", 1.5]),
        "attrs": noted,
        "series name": Pair(base["lo"], base["lo"].rename("low")),
        "series index": Pair(base["lo"], base["lo"].set_axis([30, 20, 10])),
        "level": Pair(base.set_axis(levels), base.set_axis(levels.set_levels([1, 3], level=1))),
        "one level": Pair(*(base.set_axis(pd.MultiIndex.from_arrays([at])) for at in ([1, 2, 3], [1, 2, 4]))),
        "sparse": Pair(base["lo"], base["lo"].astype("Sparse[float]")),
        "fill value": Pair(*(pd.arrays.SparseArray([1.0, 0.0], fill_value=fill) for fill in (0, 1))),
        "repeated name": Pair(pd.DataFrame(x, columns=["a", "a"]), pd.DataFrame(x[:, ::-1], columns=["a", "a"])),
        "column of dates": Pair(*(pd.DataFrame(x, columns=pd.date_range(day, periods=2)) for day in days[:2])),
        "none for nan": Pair(pd.Series([1.5, None], dtype=object), pd.Series([1.5, np.nan], dtype=object)),
        "timestamp": Pair(pd.Timestamp(0), pd.Timestamp(1)),
        "timedelta": Pair(pd.Timedelta(0), pd.Timedelta(1)),
        "a large id in a level with a null": Pair(*(pd.Series([1, 2], with_null(2**60 + at)) for at in (1, 2))),
        "the same in columns": Pair(*(pd.DataFrame(x, columns=with_null(2**60 + at)) for at in (1, 2))),
        "end of the columns' years": Pair(
            *(pd.DataFrame(x, columns=pd.period_range("2001Q1", periods=2, freq=end)) for end in ("Q-DEC", "Q-MAR"))
        ),
        "order of the columns' categories": Pair(
            *(pd.DataFrame(x, columns=pd.CategoricalIndex([*"ab"], [*order], True)) for order in ("ab", "ba"))
        ),
        "attribute of a subclass": Pair(mapped("4326"), mapped("3857")),
        "empty frame": Pair(base[:0], base[:0].astype({"lo": "int8"})),
    }
    same = {
        "objects for texts": base.astype({"word": object}),
        "string dtype": base.astype({"word": "string"}),
        "unit of time": base.astype({"day": "datetime64[s]", "took": "timedelta64[ns]"}),
        "range index": base.set_axis(pd.RangeIndex(10, 40, 10, name="step")),
        "zoneinfo": base.assign(when=base["when"].dt.tz_convert(ZoneInfo("Europe/Paris"))),
        "dateutil": base.assign(when=base["when"].dt.tz_convert("dateutil/Europe/Paris")),
        "unique texts": Pair(pd.Series([*"aba"]).unique(), np.array([*"ab"], object)),
        "values of texts": Pair(pd.Series([*"ab"]).values, np.array([*"ab"], object)),
        "scalars": Pair([pd.NA, pd.Timestamp("2020-01-02")], [None, dt.datetime(2020, 1, 2)]),
    }
    return base, changed, same


@family("polars")
def of_polars(rng):
    import polars as pl

    base = pl.DataFrame(
        {
            "x": [float(numbers(rng, 5)[0]), None, 0.0],
            "id": [2**53, None, 0],
            "flag": [True, None, False],
            "word": ["a", None, ""],
            "kind": pl.Series(["u", "v", "u"], dtype=pl.Categorical),
            "size": pl.Series(["s", "l", None], dtype=pl.Enum(["s", "m", "l"])),
            "when": pl.Series([dt.datetime(2024, 1, 1), None, dt.datetime(2024, 1, 2)]).dt.replace_time_zone("UTC"),
            "day": [dt.date(2024, 1, 1), None, dt.date(1, 1, 1)],
            "hour": [dt.time(1), None, dt.time(2)],
            "price": pl.Series([Decimal("1.50"), None, Decimal("2.00")], dtype=pl.Decimal(10, 2)),
            "lists": [[1.0, 2.0], None, [3.0]],
            "point": [{"a": 1, "b": "x"}, {"a": 2, "b": None}, {"a": 3, "b": "z"}],
            "blob": [b"\xff", None, b""],
        }
    )
    changed = {
        "order": base.select(base.columns[::-1]),
        "name": base.rename({"x": "y"}),
        "nan for null": base.with_columns(pl.col("x").fill_null(float("nan"))),
        **{f"zero for null in {name}": base.with_columns(pl.col(name).fill_null(0)) for name in ("x", "id")},
        "false for null": base.with_columns(pl.col("flag").fill_null(False)),
        "a large id": base.with_columns(id=pl.Series([2**53 + 1, None, 0])),
        "dtype": base.cast({"id": pl.UInt64}),
        "categorical": base.cast({"kind": pl.String}),
        "categories": base.with_columns(size=pl.Series(["s", "l", None], dtype=pl.Enum(["l", "m", "s"]))),
        "zone": base.with_columns(pl.col("when").dt.convert_time_zone("Asia/Tokyo")),
        "time unit": base.with_columns(pl.col("when").dt.cast_time_unit("ms")),
        "precision": base.cast({"price": pl.Decimal(12, 2)}),
        "where lists end": base.with_columns(lists=pl.Series([[1.0], None, [2.0, 3.0]])),
        "empty for null": base.with_columns(lists=pl.Series([[1.0, 2.0], [], [3.0]])),
        "field": base.with_columns(pl.col("point").struct.rename_fields(["a", "c"])),
        "bytes": base.with_columns(blob=pl.Series([b"\xff", None, b"\0"])),
        "series name": Pair(base["x"], base["x"].alias("y")),
    }
    if hasattr(pl, "Extension"):
        for piece, other in {"name": ("width", "m"), "parameters": ("length", "km")}.items():
            dtypes = (pl.Extension(name, pl.Float64, unit) for name, unit in (("length", "m"), other))
            changed[f"an extension's {piece}"] = Pair(*(base["x"].ext.to(dtype) for dtype in dtypes))
    return base, changed, {"chunks": pl.concat([base[:1], base[1:]], rechunk=False), "lazy": base.lazy()}


@family("pyarrow", "pandas")
def of_arrow(rng):
    import pandas as pd
    import pyarrow as pa

    first = float(numbers(rng, 5)[0])
    base = pa.table(
        {
            "x": [first, None, 0.0],
            "id": pa.array([2**63, None, 0], pa.uint64()),
            "word": ["a", None, ""],
            "size": pa.DictionaryArray.from_arrays([0, 1, None], ["s", "l"]),
            "when": pa.array([1, None, 0], pa.timestamp("ms", "UTC")),
            "day": [dt.date(2024, 1, 1), None, dt.date(1, 1, 1)],
            "hour": pa.array([1, None, 0], pa.time32("s")),
            "price": pa.array([Decimal("1.50"), None, Decimal(2)], pa.decimal128(10, 2)),
            "lists": [[1.0, 2.0], None, [3.0]],
            "point": [{"a": 1}, None, {"a": None}],
            "pairs": pa.array([[("k", 1)], None, []], pa.map_(pa.string(), pa.int8())),
            "flag": [True, None, False],
        }
    )

    def indexed(start):
        index = {"kind": "range", "name": None, "start": start, "stop": start + 3, "step": 1}
        return base.replace_schema_metadata({"pandas": json.dumps({"index_columns": [index]})})

    def periods(length):
        return pa.array(pd.PeriodIndex.from_ordinals([1, 2], freq=length).array)

    def nested(items, dtype, **other):
        """Return two arrays whose types differ only in one inner field."""
        fields = pa.field("a", "int8", metadata={"unit": "m"}), pa.field("a", "int8", **other)
        return Pair(*(pa.array(items, dtype(field)).view(dtype(field)) for field in fields))

    def in_map(array):
        return pa.MapArray.from_arrays([0, 2], ["a", "b"], array)

    def noted(**attrs):
        return base.replace_schema_metadata({"pandas": json.dumps(attrs)})

    def having(name, array):
        return base.set_column(base.schema.names.index(name), name, array)

    changed = {
        "order": base.select(base.schema.names[::-1]),
        "nan for null": having("x", pa.array([first, np.nan, 0.0])),
        "zero for null": having("x", pa.array([first, 0.0, 0.0])),
        "a large id": having("id", pa.array([2**63 + 1, None, 0], pa.uint64())),
        "dtype": having("x", base["x"].cast("float32")),
        "categories": having("size", pa.DictionaryArray.from_arrays([1, 0, None], ["l", "s"])),
        "ordered": having("size", pa.DictionaryArray.from_arrays([0, 1, None], ["s", "l"], ordered=True)),
        "zone": having("when", pa.array([1, None, 0], pa.timestamp("ms", "Asia/Tokyo"))),
        "duration for time": having("hour", pa.array([1, None, 0], pa.duration("s"))),
        "where lists end": having("lists", pa.array([[1.0], None, [2.0, 3.0]])),
        "null struct": having("point", pa.array([{"a": 1}, {"a": None}, {"a": None}])),
        "map": having("pairs", pa.array([[("k", 2)], None, []], pa.map_(pa.string(), pa.int8()))),
        "metadata": base.replace_schema_metadata({"crs": "4326"}),
        "a column's metadata": base.set_column(0, base.field(0).with_metadata({"unit": "m"}), base["x"]),
        "not null": Pair(*(pa.table([[1]], schema=pa.schema([pa.field("a", "int8", may)])) for may in (True, False))),
        "a range index of pandas": Pair(indexed(0), indexed(5)),
        "closed side": Pair(*(pa.array(pd.interval_range(0, 2, closed=side).array) for side in ("left", "right"))),
        "length of a period": Pair(periods("D"), periods("Y")),
        "length of a period in a map": Pair(in_map(periods("D")), in_map(periods("Y"))),
        "metadata in a struct": nested([{"a": 1}], lambda field: pa.struct([field]), metadata={"unit": "km"}),
        "metadata in a list": nested([[1]], pa.list_, metadata={"unit": "km"}),
        "metadata in a map": nested([[("k", 1)]], lambda field: pa.map_(pa.string(), field), metadata={"unit": "km"}),
        "not null in a list": nested([[1]], pa.list_, metadata={"unit": "m"}, nullable=False),
        "member of a union": Pair(
            *(pa.UnionArray.from_sparse(pa.array([code], "int8"), [pa.array([1])] * 2) for code in (0, 1))
        ),
        "a column as pandas' index": noted(index_columns=["id"]),
        "attrs of pandas": Pair(*(noted(attributes={"unit": unit}) for unit in ("m", "km"))),
        "scalar": Pair(pa.scalar(None, pa.int8()), pa.scalar(0, pa.int8())),
    }
    same = {
        "chunks": pa.concat_tables([base[:1], base[1:]]),
        "offset": pa.concat_tables([base, base]).combine_chunks()[3:],
        "the default index of pandas": indexed(0),
        "name of a list's items": Pair(
            *(pa.array([[1]], pa.list_(pa.field(name, "int8", False))) for name in ("item", "element"))
        ),
        "batch": base.to_batches()[0],
        "large strings": having("word", base["word"].cast(pa.large_string())),
    }
    return base, changed, same


@family("astropy")
def of_astropy(rng):
    from astropy import constants
    from astropy import units as u
    from astropy.coordinates import SpectralQuantity
    from astropy.io.fits import BinTableHDU, Header
    from astropy.nddata import CCDData, StdDevUncertainty, VarianceUncertainty
    from astropy.table import Column, MaskedColumn, QTable, Table
    from astropy.time import Time
    from astropy.utils.masked import Masked
    from astropy.wcs import WCS, DistortionLookupTable

    x = numbers(rng, 3)

    def made(names=("d", "n"), unit="m", mask=(0, 1, 0), n=(1, 0, 0), meta=None, cls=Table):
        return cls([x * u.Unit(unit), MaskedColumn(n, mask=mask)], names=names, meta=meta)

    def described(column, **info):
        table = QTable([column], names=["a"])
        for name, given in info.items():
            setattr(table["a"].info, name, given)
        return table

    def distorted(by):
        wcs = WCS(naxis=2)
        wcs.cpdis1 = DistortionLookupTable(np.full((2, 2), by, "float32"), (1, 1), (1, 1), (1, 1))
        return wcs

    columns = {"quantity": x * u.m, "time": Time(["2020-01-01"], scale="tai"), "masked array": Masked(x)}
    changed = {
        **{
            f"description of a {name}": Pair(*(described(one, description=text) for text in ("mass", "size")))
            for name, one in columns.items()
        },
        "meta of a quantity": Pair(*(described(x * u.m, meta={"band": band}) for band in "UV")),
        "unit in a FITS table": Pair(*(BinTableHDU(Table({"a": x * unit})).data for unit in (u.m, u.km))),
        "distortion": Pair(distorted(0.1), distorted(0.2)),
        "point spread function": Pair(*(CCDData(x, unit="adu", psf=np.full(3, at)) for at in (1, 2))),
        "rest frequency": Pair(*(SpectralQuantity(x * u.GHz, doppler_rest=at * u.GHz) for at in (1, 2))),
        "own unit": Pair(*(x * u.def_unit("code_length", size * u.m) for size in (1, 2))),
        "name": made(names=("n", "d")),
        "order": made()["n", "d"],
        "unit": made(unit="km"),
        "unit in a QTable": Pair(made(cls=QTable), made(unit="km", cls=QTable)),
        "mask": made(mask=(0, 0, 1)),
        "meta": made(meta={"epoch": 2000}),
        "description": Pair(*(Table([Column(x, "a", description=text)]) for text in ("mass", "size"))),
        "an image's header": Pair(*(CCDData(x, unit="adu", meta=Header({"GAIN": gain})) for gain in (1, 2))),
        "an image's WCS": Pair(*(CCDData(x, unit="adu", wcs=WCS(Header({"CRVAL1": at}))) for at in (1.0, 2.0))),
        "kind of uncertainty": Pair(
            *(CCDData(x, unit="", uncertainty=cls(x)) for cls in (StdDevUncertainty, VarianceUncertainty))
        ),
        "row": Pair(made()[0], made(unit="km")[0]),
        "column": Pair(made()["n"], made(mask=(0, 0, 1))["n"]),
        "quantity": Pair(x * u.m / u.s, x * u.m / u.s**2),
        "scaled unit": Pair(x * u.Unit("10 m"), x * u.m),
        "logarithmic unit": Pair(x * u.ABmag, x * u.STmag),
        "masked": Pair(Masked(x * 0, [0, 1, 0]), Masked(x * 0, [1, 0, 0])),
        "masked quantity": Pair(Masked(x * u.m, [0, 1, 0]), Masked(x * u.km, [0, 1, 0])),
        "quantity under numpy's mask": Pair(np.ma.array(x * u.m), np.ma.array(x * u.km)),
        "time scale": Pair(Time("2020-01-01", scale="tai"), Time("2020-01-01", scale="tt")),
        "microsecond": Pair(Time(["2020-01-01"], scale="tai"), Time(["2020-01-01 00:00:00.000001"], scale="tai")),
    }
    same = {
        "under the mask": made(n=(1, 9, 0)),
        "constant": Pair(constants.c, 1 * constants.c),
        "no description": Pair(described(x * u.m)["a"], x * u.m),
        "order of factors": Pair(x * (u.m * u.kg), x * (u.kg * u.m)),
    }
    return made(), changed, same


@family("xarray")
def of_xarray(rng):
    import xarray as xr

    x = numbers(rng, 3, 3)
    days = np.array(["2020-01-01", "2020-01-02", "2020-01-03"], "M8[ns]")
    coords = {"lat": ("lat", [10.0, 20.0, 30.0], {"units": "degrees_north"}), "time": days, "height": 2}
    array = xr.DataArray(x, coords, ("lat", "time"), "t", {"units": "K"})
    base = xr.Dataset({"t": array, "p": array.copy(data=x * 2)}, attrs={"title": "run"})
    stacked = array.stack(cell=("lat", "time"))
    changed = {
        "reversed": base.assign_coords(lat=base.lat.copy(data=[30.0, 20.0, 10.0])),
        "nudged": base.assign_coords(lat=base.lat.copy(data=[10.0, 20.0, 30.000001])),
        "scalar coordinate": base.assign_coords(height=10),
        "a coordinate's attrs": base.assign_coords(lat=base.lat.assign_attrs(units="radians")),
        "a variable's attrs": base.assign(t=array.assign_attrs(units="degC")),
        "attrs": base.assign_attrs(title="other"),
        "coordinate as data": base.reset_coords("height"),
        "dims": Pair(xr.DataArray(x, dims=("a", "b")), xr.DataArray(x, dims=("b", "a"))),
        "name": Pair(array, array.rename("u")),
        "array's coordinate": Pair(array, array.assign_coords(time=days[::-1])),
        "stacked": Pair(stacked, array.assign_coords(time=days[::-1]).stack(cell=("lat", "time"))),
    }
    if hasattr(xr, "DataTree"):
        changed["a tree's name"] = Pair(*(xr.DataTree(base, name=name) for name in "ab"))
    encoded = base.copy()
    encoded.t.encoding["zlib"] = True
    return base, changed, {"order of variables": base[["p", "t"]], "encoding": encoded}


@family("pint")
def of_pint(rng):
    import pint

    units, x = pint.get_application_registry(), numbers(rng, 3)

    def own(definition):
        registry = pint.UnitRegistry(None)
        for line in ("meter = [length]", f"code_length = {definition}"):
            registry.define(line)
        return registry.Quantity(x, "code_length")

    changed = {
        "own unit": Pair(own("2 meter"), own("3 meter")),
        "own unit alone": Pair(own("2 meter").units, own("3 meter").units),
        "prefix": units.Quantity(x, "km/s"),
        "power": units.Quantity(x, "m/s**2"),
        "root": Pair(units.Quantity(x, "m**0.5"), units.Quantity(x, "m")),
        "scalar": Pair(units.Quantity(3, "m"), units.Quantity(3, "km")),
        "offset": Pair(units.Quantity(3.0, "degC"), units.Quantity(3.0, "delta_degC")),
        "mask": Pair(*(units.Quantity(np.ma.array([0.0, 0.0], mask=mask), "m") for mask in ([0, 1], [1, 0]))),
        "no unit": x,
    }
    return units.Quantity(x, "m/s"), changed, {"spelling": units.Quantity(x, "1/second*metre")}


@family("unyt")
def of_unyt(rng):
    from unyt import UnitRegistry, dimensions, unyt_array, unyt_quantity

    def own(size):
        registry = UnitRegistry()
        registry.add("code_length", size, dimensions.length)
        return unyt_array(x, "code_length/s", registry=registry)

    def redefined():
        registry = UnitRegistry()
        registry.modify("m", 2.0)
        return unyt_array(x, "m/s", registry=registry)

    x = numbers(rng, 3)
    changed = {
        "own unit": Pair(own(1.0), own(2.0)),
        "own unit alone": Pair(own(1.0).units, own(2.0).units),
        "redefined": redefined(),
        "name": unyt_array(x, "m/s", name="wind"),
        "prefix": unyt_array(x, "km/s"),
        "scaled": unyt_array(x, "10*m/s"),
        "scalar": Pair(unyt_quantity(3.0, "m"), unyt_quantity(3.0, "dimensionless")),
    }
    return unyt_array(x, "m/s"), changed, {"spelling": unyt_array(x, "s**-1*m"), "registry": Pair(own(2.0), own(2.0))}


@family("scipy")
def of_scipy(rng):
    from scipy import sparse

    x, rows, columns = numbers(rng, 3), [0, 1, 3], [2, 0, 1]

    def made(values=x, rows=rows, columns=columns, shape=(4, 4)):
        return sparse.coo_array((values, (rows, columns)), shape)

    changed = {
        "shape": made(shape=(4, 5)),
        "place": made(columns=[2, 0, 2]),
        "transposed": made().T,
        "value": made(x * [1, 1, 2]),
        "entry gone": made(x * [1, 1, 0]),
        "nan": made([*x, np.nan], [*rows, 2], [*columns, 2]),
        "dtype": made().astype("float32"),
        "place in a vast one": Pair(made(shape=(2**40, 2**40)), made(rows=[0, 1, 2**39], shape=(2**40, 2**40))),
        "empty": sparse.csr_array((4, 4)),
    }
    same = {
        **{layout: made().asformat(layout) for layout in ("csc", "coo", "lil", "dok", "dia", "bsr")},
        "matrix": sparse.csr_matrix(made()),
        "stored zero": made([*x, 0], [*rows, 2], [*columns, 2]),
        "repeated entries": made([1, *(x - [0, 0, 1])], [3, *rows], [1, *columns]),
    }
    return made().tocsr(), changed, same


@family("PIL")
def of_pillow(rng):
    from PIL import Image

    codes = (numbers(rng, 2, 3) % 3).astype("uint8")
    colours = [255, 0, 0, 0, 255, 0, 0, 0, 255]

    def made(codes=codes, palette=colours, **info):
        image = Image.frombytes("P", (3, 2), codes.tobytes())
        image.putpalette(palette)
        image.info.update(info)
        return image

    def saved(*images, form="PNG", **options):
        file = io.BytesIO()
        images[0].save(file, form, save_all=len(images) > 1, append_images=images[1:], **options)
        return Image.open(file)

    turned = Image.Exif()
    turned[0x0112] = 3
    upside_down = made(codes[::-1, ::-1]).convert("RGB")
    other = made(palette=[9, *colours[1:]])
    changed = {
        "palette": other,
        "transparency": made(transparency=1),
        "profile": made(icc_profile=bytes(200)),
        "16 bits": Pair(*(Image.fromarray(np.full((2, 2), level, "uint16")) for level in (300, 301))),
        "lightness": Pair(*(Image.new("LAB", (2, 2), (level, 128, 128)) for level in (50, 200))),
        "labels without a palette": Pair(*(Image.new("P", (2, 2), label) for label in (1, 2))),
        "labels of one colour": Pair(*(made(codes * 0 + label, [0] * 9) for label in (1, 2))),
        "labels beyond the palette": Pair(*(made(codes * 0 + label) for label in (7, 8))),
        "ink": Pair(*(Image.new("CMYK", (2, 2), ink) for ink in ((0, 0, 0, 255), (255, 255, 255, 0)))),
        "mode of three channels": Pair(*(Image.new(mode, (2, 2), (1, 2, 3)) for mode in ("HSV", "YCbCr"))),
        "gamma": made(gamma=0.45),
        "loop count": Pair(*(saved(made(), other, form="GIF", loop=count) for count in (0, 2))),
        "second frame": Pair(saved(made(), other, form="GIF"), saved(made(), made(2 - codes), form="GIF")),
    }
    same = {
        "order of the palette": made(2 - codes, [*colours[6:], *colours[3:6], *colours[:3]]),
        **{mode: made().convert(mode) for mode in ("PA", "RGB", "RGBA")},
        "file": saved(made()),
        "orientation": saved(upside_down, exif=turned),
        "unseen colour": Pair(made(transparency=0), made(palette=[9, *colours[1:]], transparency=0)),
    }
    return made(), changed, same


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


class Level(enum.IntEnum):
    LOW = 1


@family("pydantic", "attrs")
def of_classes(rng):
    import attrs
    import pydantic

    class Model(pydantic.BaseModel, extra="allow"):
        colour: Colour = Colour.RED
        score: float = float(numbers(rng, 5)[0])
        hidden: int = pydantic.Field(0, exclude=True)
        url: pydantic.AnyUrl = pydantic.AnyUrl("https://example.org/a")

    point = attrs.make_class("Point", ["x", "y"], slots=True)
    changed = {
        "enum": Model(colour=2),
        "excluded": Model(hidden=1),
        "extra": Model(more=1),
        "url": Model(url="https://example.org/b"),
        "attrs": Pair(point(1, 2), point(2, 1)),
        "class of attrs": Pair(point(1, 2), attrs.make_class("Size", ["x", "y"])(1, 2)),
        "class of pydantic": pydantic.create_model("Other", __base__=Model)(),
        "mapping": Pair(point(1, 2), {"x": 1, "y": 2}),
    }
    return Model(), changed, {"order of fields": Pair(point(1, 2), attrs.make_class("Point", ["y", "x"])(2, 1))}


@family("scipy")
def of_records(rng):
    from scipy import stats

    def fit(intercept_stderr):
        result = stats.linregress([1, 2, 3], [1, 2, 4])
        return type(result)(*result, intercept_stderr=intercept_stderr)

    def result(name, module="a"):
        cls = dataclasses.make_dataclass(name, ["value"])
        cls.__module__ = module
        return cls(x)

    x = numbers(rng, 2)
    wide, high = (collections.namedtuple("Size", names) for names in ("width height", "height width"))
    changed = {
        "names": Pair(wide(*x), high(*x)),
        "order": Pair(wide(1, 2), high(2, 1)),
        "plain tuple": Pair(wide(1, 2), (1, 2)),
        **{f"names in {count} rows": Pair([wide(*x)] * count, [high(*x)] * count) for count in (2, 2000)},
        "names in one row": Pair([wide(1, 2)] * 2000, [*[wide(1, 2)] * 1999, high(1, 2)]),
        "names in a grid": Pair([[wide(1, 2)]], [[high(1, 2)]]),
        "field outside the tuple": Pair(fit(1.0), fit(2.0)),
        "the same in a list": Pair([fit(1.0)], [fit(2.0)]),
        "field outside a tuple of C": Pair(*(time.struct_time((2000, *[1] * 8, zone, 0)) for zone in ("UTC", "WET"))),
        "class": Pair(result("Ok"), result("Err")),
        "enums as keys": Pair({Colour.RED: 1}, {Level.LOW: 1}),
    }
    same = {
        "module": Pair(result("Ok"), result("Ok", "b")),
        "class of a named tuple": Pair(wide(1, 2), collections.namedtuple("Box", "width height")(1, 2)),
    }
    return {"size": wide(*x), "result": result("Ok"), "counts": {Colour.RED: 1}}, changed, same


@family()
def of_hdf5(rng):
    import h5py

    def made(names=("off", "on"), unit="m", title="run", chunks=None):
        file = h5py.File(io.BytesIO(), "w")
        file.attrs["title"] = title
        states = h5py.enum_dtype({name: at for at, name in enumerate(names)}, "int8")
        file.create_dataset("state", data=[0, 1], dtype=states, chunks=chunks)
        file["rows"] = np.zeros(2, [("state", states)])
        file["x"], file["t"] = x, x
        file["x"].attrs["unit"] = unit
        file["x"].make_scale()
        file["t"].dims[0].attach_scale(file["x"])
        return file

    x = numbers(rng, 2)
    base, swapped = made(), made(names=("on", "off"))
    changed = {
        **{f"names of an enum in {name}": Pair(base[name], swapped[name]) for name in ("state", "rows")},
        "the same once it is read": Pair(base["state"][()], swapped["state"][()]),
        "unit of a scale": Pair(base["t"], made(unit="km")["t"]),
        "attribute of a group": made(title="other"),
    }
    texts = np.array(["a"], h5py.string_dtype())
    return base, changed, {"chunks": made(chunks=(1,)), "texts": Pair(texts, np.array(["a"]))}


@family("netCDF4")
def of_netcdf(rng):
    import netCDF4

    def made(dim="x", fill=-1.0, last=1.0, names=None, zlib=False, **attrs):
        file = netCDF4.Dataset(str(uuid.uuid4()), "w", diskless=True)
        file.createDimension(dim, 3)
        dtype = file.createEnumType("u1", "states", names) if names else "f8"
        variable = file.createVariable("t", dtype, (dim,), fill_value=None if names else fill, zlib=zlib)
        variable.setncatts({"units": "K", **attrs})
        variable[:] = np.uint8([0, 1, 1]) if names else [*x, last]
        return variable

    x = numbers(rng, 2)
    changed = {
        "unit": made(units="degC"),
        "another attribute": made(long_name="heat"),
        "fill value": made(fill=-2.0),
        "missing for zero": Pair(made(last=0.0), made(last=-1.0)),
        "dimension": made(dim="y"),
        "names of an enum": Pair(made(names={"off": 0, "on": 1}), made(names={"on": 0, "off": 1})),
    }
    return made(), changed, {"compression": made(zlib=True)}


@family()
def of_python(rng):
    first = float(numbers(rng, 5)[0])
    noon = dt.datetime(2024, 6, 1, 12, tzinfo=ZoneInfo("Europe/Paris"))
    base = {
        "ordered": collections.OrderedDict(a=first, b=2),
        "set": {"pear", "fig", "plum", 1, 2.5, (1, "a"), frozenset({"x", "y"}), Colour.RED, None},
        "date": dt.date(2024, 6, 1),
        "datetime": noon,
        "time": dt.time(12),
        "duration": dt.timedelta(seconds=10),
        "decimal": Decimal("0.1"),
        "fraction": Fraction(1, 3),
        "uuid": uuid.UUID(int=1),
        "enum": Level.LOW,
        "path": PurePosixPath("a/b"),
        "keys": {dt.date(2024, 6, 1): 1},
        "texts": ["word"] * 1000,
        "mixed": [2**53, first, None, "a", True, dt.date(2024, 6, 1), 10**30] * 150,
    }
    others = [
        ("ordered", collections.OrderedDict(b=2, a=first)),
        ("set", base["set"] - {"fig"} | {"date"}),
        ("set", sorted(base["set"], key=str)),
        ("date", dt.date(2024, 6, 2)),
        ("date", "2024-06-01"),
        ("datetime", noon.astimezone(ZoneInfo("Europe/Rome"))),
        ("datetime", noon.replace(tzinfo=None)),
        ("datetime", noon.replace(microsecond=1)),
        ("time", dt.time(12, tzinfo=dt.UTC)),
        ("duration", dt.timedelta(seconds=1)),
        ("decimal", Decimal("0.1000000000000000000000001")),
        ("fraction", Fraction(1, 3) + Fraction(1, 10**30)),
        ("uuid", uuid.UUID(int=2)),
        ("enum", Colour.RED),
        ("enum", 1),
        ("path", PurePosixPath("a/c")),
        ("keys", {"2024-06-01": 1}),
        ("texts", [*base["texts"][1:], "word "]),
        *(("mixed", [item, *base["mixed"][1:]]) for item in (2**53 + 1, float(2**53), None)),
    ]
    changed = {f"{key} {number}": {**base, key: other} for number, (key, other) in enumerate(others)}
    same = {
        "numpy's scalars in a set": Pair({*np.arange(9), *np.array([*"abcd"])}, {*range(9), *"abcd"}),
        "numpy's texts in a long list": {**base, "texts": list(np.array(base["texts"]))},
        "order of a dict": dict(reversed(base.items())),
        "frozen set": {**base, "set": frozenset(base["set"])},
        "windows path": {**base, "path": PureWindowsPath("a\\b")},
    }
    return base, changed, same


@family()
def of_unknown_arrays(rng):
    class Subclass(np.ndarray):
        pass

    class Holder:
        def __array__(self, dtype=None, copy=None):
            return x

    def made(cls, **attributes):
        obj = x.view(cls) if cls is Subclass else cls()
        vars(obj).update(attributes)
        return obj

    x = numbers(rng, 2) * 0
    pairs = {"unit": ("m", "km"), "units": ("m", "km"), "mask": ([0, 1], [1, 0]), "columns": (["a", "b"], ["b", "a"])}
    changed = {
        f"{name} of a {cls.__name__}": Pair(*(made(cls, **{name: label}) for label in labels))
        for name, labels in pairs.items()
        for cls in (Subclass, Holder)
    }
    for number in (int, float):
        lengths = [type("Length", (number,), {"units": unit})(3) for unit in ("m", "km")]
        changed[f"unit of {number.__name__}"] = Pair(*([length] for length in lengths))
    return made(Subclass), changed, {"array": x, "holder": Holder()}
