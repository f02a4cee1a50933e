"""Usage: python make-answers.py COURSE

Makes 2e17c91-answers.zip: the model solutions and right samples of the course at that commit.
"""

import sys
import zipfile
from pathlib import Path

from daglings.course.loading import Course
from daglings.course.samples import read_samples

with zipfile.ZipFile(Path(__file__).with_name("2e17c91-answers.zip"), "w", zipfile.ZIP_DEFLATED) as archive:
    for item in Course(Path(sys.argv[1])).items:
        if item.kind == "exercise":
            answers = {"model": item.solution()} | {each.name: each.text(item) for each in read_samples(item).right}
            for name, text in answers.items():
                archive.writestr(zipfile.ZipInfo(f"{item.id}/{name}"), text, zipfile.ZIP_DEFLATED)
        else:
            keys = "".join(f'{each.id} = "{",".join(each.key)}"\n' for each in item.questions)
            archive.writestr(zipfile.ZipInfo(f"{item.id}/key"), f"[{item.id}]\n{keys}")
