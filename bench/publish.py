"""Run the benchmarks and print their tables. Arguments go to pytest.

With none, the whole suite runs, and the tables and the chart in docs/ are rewritten.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
PAGE, CHART = ROOT / "docs" / "speed.md", ROOT / "docs" / "images" / "speed.png"
MEASURED = re.compile(r"(<!-- measured -->\n).*(<!-- /measured -->)", re.DOTALL)


def duration(seconds):
    unit, size = next((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if seconds >= s)
    return f"{seconds / (size or 1e-9):.3g} {unit}"


def ratio(race):
    return race["peer_seconds"] / race["seconds"]


def times(value):
    return f"{value:.3g}x" if value < 100 else f"{value:,.0f}x"


def table(heading, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))


def tables(machine, races, figures):
    rows = [
        [
            r["work"],
            duration(r["seconds"]),
            r["peer"],
            duration(r["peer_seconds"]),
            times(ratio(r)),
            times(r["target"]) if r["target"] else "",
        ]
        for r in races
    ]
    hardware = (
        f"{machine['cpu']['brand_raw']}, {machine['cpu']['count']} cores, Python {machine['python_version']}"
    )
    parts = [f"Measured on {hardware}.\n"]
    if rows:
        parts.append(table(["Work", "fastmc", "Peer", "Its time", "Ratio", "Target"], rows))
    if figures:
        parts.append(table(["Work", "Measured", "Target"], figures))
    return "\n".join(parts)


def draw_chart(races):
    races = [race for race in races if race["target"]]
    figure = Figure((8, 0.8 + 0.28 * len(races)), layout="constrained")
    axes, places = figure.subplots(), range(len(races))
    bars = axes.barh(places, [ratio(race) for race in races], color="#56B4E9")
    axes.bar_label(bars, [times(ratio(race)) for race in races], padding=8, fontsize=8)
    axes.plot([race["target"] for race in races], places, "k|", markersize=12, label="target")
    axes.set_yticks(places, [race["work"].replace("`", "") for race in races], fontsize=8)
    axes.set(xscale="log", xlim=(0.8, 2 * max(map(ratio, races))), xlabel="times as fast as the peer")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(CHART, dpi=110)


def main(arguments):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "results.json"
        line = [
            sys.executable,
            "-m",
            "pytest",
            "bench",
            "-q",
            "--benchmark-quiet",
            f"--benchmark-json={output}",
        ]
        code = subprocess.run([*line, *arguments], cwd=ROOT).returncode
        if code:
            sys.exit(code)
        results = json.loads(output.read_text())
    found = [benchmark["extra_info"] for benchmark in results["benchmarks"]]
    races = [info for info in found if "work" in info]
    text = tables(results["machine_info"], races, [row for info in found for row in info.get("figures", ())])
    print(text)
    if not arguments:
        PAGE.write_text(
            MEASURED.sub(lambda match: match[1] + text + match[2], PAGE.read_text("utf-8")), "utf-8"
        )
        draw_chart(races)


if __name__ == "__main__":
    main(sys.argv[1:])
