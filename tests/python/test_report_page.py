"""The report in headless Chromium. It runs the program that `cargo test` has built."""

import html
import json
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from programs import PROJECT, run

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)

# As long as the name that it replaces in the file.
HOSTILE = "<img src=x alt='\"&'>"
REPLACED = "body.1.skip.0.weight"

# Clicks the heading "bytes" twice, and leaves what it sees in the page's title.
PROBE = """<script>
const table = document.querySelector(".sortable"), heading = [...table.tHead.rows[0].cells][4];
const column = (index, read) => [...table.tBodies[0].rows].map((row) => read(row.cells[index]));
const sorted = () => (heading.click(), column(4, (cell) => Number(cell.dataset.value)));
document.title = JSON.stringify({
  names: column(0, (cell) => cell.querySelector("small").textContent),
  orders: [sorted(), sorted()],
  requests: performance.getEntriesByType("resource").length,
  images: document.images.length,
  drawings: [...document.querySelectorAll("svg")].map((svg) => svg.getBoundingClientRect().width),
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
});
</script>"""


@unittest.skipUnless(BROWSER, "Chromium is not installed")
class ReportPage(unittest.TestCase):
    def test_it_sorts_draws_and_keeps_names_as_text(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        model, page = folder / "model.onnx", folder / "report.html"
        original = (PROJECT / "examples/fashion/model.onnx").read_bytes()
        model.write_bytes(original.replace(REPLACED.encode(), HOSTILE.encode()))
        run("regraft", "prune", str(model), "--sparsity", "0.5", "-o", str(model), "--report", str(page))
        page.write_text(page.read_text().replace("</body>", f"{PROBE}</body>"))

        flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={folder}"]
        command = [str(BROWSER), *flags, "--window-size=700,900", "--dump-dom", page.as_uri()]
        dom = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
        [title] = re.findall("<head>.*?<title>(.*?)</title>", dom, re.DOTALL)
        seen = json.loads(html.unescape(title))

        self.assertIn(HOSTILE, seen["names"])
        self.assertEqual((seen["requests"], seen["images"], seen["overflow"]), (0, 0, 0))
        descending, ascending = seen["orders"]
        self.assertEqual((ascending, descending), (sorted(descending), sorted(ascending, reverse=True)))
        self.assertLess(ascending[0], ascending[-1])
        self.assertEqual(len(seen["drawings"]), len(seen["names"]))
        self.assertGreater(min(seen["drawings"]), 0)
