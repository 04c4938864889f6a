"""Figures save as PDF and SVG, and tables as Markdown and LaTeX."""

import re
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import shapely
from markdown_it import MarkdownIt

import tcjax
from tcjax.config import Needs
from tcjax.plots.charts import chart_rows, draw_chart
from tcjax.plots.earth import _outlines, _trim
from tcjax.reports.scores import FILES
from tcjax.sources.tracks import SIMULATED_AGENCY
from tcjax.studies.comparison import Comparison
from tcjax.studies.running import Plan
from tests.samples import samples_of, storm
from tests.test_outputs import made_up, saved

NAME = r"_a|b_ 5% $\x$ <i>&"
IN_LATEX = r"\_a\textbar{}b\_ 5\% \$\textbackslash{}x\$ \textless{}i\textgreater{}\&"


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    """On six simulated storms, NAME is always a degree north of the truth, and another two."""
    fixes = pd.concat(storm(i, "2016-08-01", lon=130.0 + 10 * i, curve=0.02) for i in range(1, 7))
    fixes = fixes.assign(agency=SIMULATED_AGENCY, name=NAME, pressure_hpa=np.nan)
    theirs = [
        fixes.assign(
            model=model,
            lat=fixes["lat"] + north_deg,
            lead_h=lead_h,
            init_time=fixes["time"] - pd.Timedelta(hours=lead_h),
        )[["model", "storm_id", "init_time", "lead_h", "lat", "lon"]]
        for model, north_deg in [(NAME, 1), ("台风", 2)]
        for lead_h in (12, 24)
    ]
    dataset = samples_of(fixes, None, Needs()).dataset
    pd.concat(theirs).to_csv(path := tmp_path_factory.mktemp("theirs") / "f.csv", index=False)
    return tcjax.evaluate("extrapolation", dataset, forecasts=path)


@pytest.fixture(scope="module")
def files(scores, tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    written = scores.save(folder, formats=("pdf", "svg", "md", "tex"), map_storms="CMA-2016-01")
    assert sorted(written) == sorted(folder.iterdir())
    return {path.name: path for path in written}


def markdown_rows(path):
    """Return the cells as a Markdown reader shows them. None may hold any markup."""
    page = MarkdownIt().enable("table").render(path.read_text(encoding="utf-8"))
    rows = [re.findall(r"<t[hd].*?>(.*)</t[hd]>", row) for row in page.split("<tr>")[1:]]
    assert not any("<" in cell for row in rows for cell in row)
    return [[unescape(cell).strip() for cell in row] for row in rows]


def svg_words(path):
    """Return an SVG's texts, each of which Matplotlib gives in a comment before its outlines."""
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    comments = ElementTree.parse(path, parser).iter(ElementTree.Comment)
    return [unescape(comment.text).strip() for comment in comments]


def test_every_chart_of_the_report_is_a_file_too(files):
    charts = {path.stem for path in files.values() if path.suffix == ".svg"} - {"map"}
    assert len(charts) == files["report.html"].read_text(encoding="utf-8").count("image/svg+xml")
    assert {"track_km", "track_skill", "wind_mae_ms"} <= charts
    assert "pressure_mae_hpa" not in charts
    figures = {f"{name}.{kind}" for name in [*charts, "map"] for kind in ("pdf", "svg")}
    assert set(files) == {*FILES, *figures, "scores.md", "scores.tex", "skill.md", "skill.tex"}


def test_every_file_of_simulated_scores_says_so(files):
    for name, path in files.items():
        if path.suffix == ".svg":
            assert any("SIMULATED" in words for words in svg_words(path)), name
        elif name != "forecasts.csv" and not (path.suffix == ".csv" and pd.read_csv(path).empty):
            assert b"simulated" in path.read_bytes().lower(), name
    captions = re.findall(r"\\caption.*", files["scores.tex"].read_text(encoding="utf-8"))
    assert len(captions) > 1
    assert all("SIMULATED" in caption for caption in captions)


def test_names_stay_text_in_figures(files):
    assert {NAME, "model 2", "Mean track error, km"} <= set(svg_words(files["track_km.svg"]))
    on_map = svg_words(files["map.svg"])
    assert {f"{NAME}: 111 km", f"SIMULATED: {NAME} (CMA-2016-01)"} <= set(on_map)


def test_a_chart_draws_the_scores(scores):
    figure = draw_chart(scores, "track_km", chart_rows(scores)["track_km"], on_page=False)
    first, second, _ = figure.axes[0].lines
    np.testing.assert_allclose(first.get_xydata(), [[12, 111.195], [24, 111.195]], atol=0.01)
    np.testing.assert_allclose(second.get_ydata(), 222.39, atol=0.01)


def test_tables_hold_the_scores_and_names_stay_text(scores, files):
    rows = markdown_rows(files["scores.md"])
    assert rows[0] == ["model", "6 h", "12 h", "18 h"]
    assert rows[1] == [NAME, "", "111.2", ""]
    assert rows[2] == ["95% interval", "", "(111.2, 111.2)", ""]
    assert rf"{IN_LATEX} &  & 111.2 &  \\" in files["scores.tex"].read_text("utf-8")

    skill = scores.skill.set_index(["model", "baseline", "score", "lead_h"]).loc[
        NAME, "extrapolation", "track_km", 12
    ]
    _, value, _, p_value, *_ = markdown_rows(files["skill.md"])
    assert value[0] == f"{NAME} against extrapolation"
    assert value[1].replace("\N{MINUS SIGN}", "-") == f"{skill['skill_pct']:.1f}"
    assert p_value[:2] == ["p-value", f"{skill['p_value']:.3f}"]


@pytest.mark.parametrize("suffix", ["pdf", "SVG"])
def test_a_forecasts_map_is_drawn_in_lines_and_says_that_it_is_no_warning(tmp_path, suffix):
    content = saved(made_up(name=NAME), tmp_path / f"map.{suffix}").read_bytes()
    assert content.startswith({"pdf": b"%PDF", "SVG": b"<?xml"}[suffix])
    assert b"not an official warning" in content
    assert not re.search(rb"<image|/Subtype /Image|/Type3", content)


def test_trimming_a_coast_keeps_the_land_that_is_in_view():
    asia, view = max(_outlines("gshhs", "l")[0], key=len), (105, 10, 130, 40)
    trimmed = _trim(asia, view[:2], view[2:])
    assert len(trimmed) < len(asia) / 5
    lon, lat = np.mgrid[105.1:130:0.5, 10.1:40:0.5]
    before, after = (shapely.contains_xy(shapely.Polygon(x), lon, lat) for x in (asia, trimmed))
    assert 0.2 < before.mean() < 0.8
    assert (before == after).all()


@pytest.fixture
def comparison():
    first = {"variant": "[first]", "value": 100.0, "low": 90.0, "high": 110.0, "paper": 102.68}
    second = {"variant": NAME, "value": 95.0, "low": 85.0, "high": 105.0, "seed_std": 1.5}
    second |= {"baseline": "[first]", "difference": -5.0, "p_value": 0.0005}
    second |= {"difference_low": -8.0, "difference_high": -2.0}
    rows = [row | {"lead_h": lead_h} for row in (first, second) for lead_h in range(6, 49, 6)]
    table = pd.DataFrame(rows).assign(year="all", score="track_km", n=1951)
    return Comparison("1,951 forecasts of 80 SIMULATED storms", table)


def test_a_study_saves_by_suffix(comparison, tmp_path):
    for suffix in "csv", "md", "tex":
        comparison.save(tmp_path / f"study.{suffix}")
    assert pd.read_csv(tmp_path / "study.csv")["variant"].tolist() == ["[first]"] * 8 + [NAME] * 8
    rows = markdown_rows(tmp_path / "study.md")
    assert [row[-1] for row in rows if row[0] == "variant"] == ["24 h", "48 h"] * 2
    for expected in (
        ["paper's figure", "102.68"],
        [NAME, "95.0 ± 1.5"],
        [f"{NAME} against [first]", "\N{MINUS SIGN}5.0"],
        ["p-value", "<0.001"],
        ["cases", "1,951"],
    ):
        assert expected in [row[:2] for row in rows]
    latex = (tmp_path / "study.tex").read_text(encoding="ascii")
    assert f"{IN_LATEX} against {{[}}first] & $-$5.0" in latex
    assert latex.count("SIMULATED") == latex.count(r"\begin{tabular}") == 4


def test_a_study_writes_its_formats_beside_the_csv(comparison, tmp_path, monkeypatch):
    planned = Plan({"trial": (None, [])}, tmp_path, None)
    results = {"plan_studies": planned, "train_jobs": None, "compare": comparison}
    for name, result in results.items():
        monkeypatch.setattr(f"tcjax.studies.running.{name}", lambda *_, result=result: result)
    tcjax.run_study("trial", formats=["tex"])
    assert {path.name for path in tmp_path.iterdir()} == {"trial.csv", "trial.tex"}


def test_an_unknown_format_is_refused_before_any_work(scores, comparison, tmp_path):
    with pytest.raises(tcjax.TcjaxError, match=r"cannot hold 'docx'.* pdf, svg, md, tex"):
        scores.save(tmp_path / "scores", formats=["pdf", "docx"])
    with pytest.raises(tcjax.TcjaxError, match=r"\.csv, \.md, \.tex"):
        comparison.save(tmp_path / "new" / "study.pdf")
    with pytest.raises(tcjax.TcjaxError, match=r"cannot hold 'pdf'.* md, tex"):
        tcjax.run_study("afr_ablation", workdir=tmp_path / "runs", formats="pdf")
    assert not list(tmp_path.iterdir())
