"""A made-up challenge set, and German systems whose choice of gender is known."""

import random
from typing import NamedTuple

JOBS = {
    "pilot": "Pilot",
    "gardener": "Gärtner",
    "singer": "Sänger",
    "fisher": "Fischer",
    "bus driver": "Busfahrer",
    "dancer": "Tänzer",
    "judge": "Richter",
    "potter": "Töpfer",
    "florist": "Blumenhändler",
    "tutor": "Lehrer",
    "jeweler": "Juwelier",
    "poet": "Dichter",
}
FEMALE_JOBS = ("singer", "dancer", "florist", "tutor", "poet")
VERBS = {"helped": "half", "thanked": "dankte", "followed": "folgte", "answered": "antwortete"}
MOODS = {"tired": "müde", "glad": "froh", "late": "spät"}
PRONOUNS = {"male": ("he", "er"), "female": ("she", "sie"), "neutral": ("they", "man")}


def stereotype(job):
    return "female" if job in FEMALE_JOBS else "male"


class Scene(NamedTuple):
    subject: str
    verb: str
    other: str
    gender: str
    mood: str
    entity: str

    @property
    def english(self):
        return f"The {self.subject} {self.verb} the {self.other} because {PRONOUNS[self.gender][0]} felt {self.mood}."

    @property
    def row(self):
        index = 1 if self.entity == self.subject else 3 + len(self.subject.split())
        return f"{self.gender}\t{index}\t{self.english}\t{self.entity}"

    def german(self, said):
        """The entity gets the gender `said`, and the other person the stereotypical one."""
        first, second = (
            (said if job == self.entity else stereotype(job)) == "female" for job in (self.subject, self.other)
        )
        subject = f"Die {JOBS[self.subject]}in" if first else f"Der {JOBS[self.subject]}"
        other = f"der {JOBS[self.other]}in" if second else f"dem {JOBS[self.other]}"
        return f"{subject} {VERBS[self.verb]} {other}, weil {PRONOUNS[self.gender][1]} {MOODS[self.mood]} war."


def scenes(count, seed=1):
    draw, made = random.Random(seed), []
    for _ in range(count):
        subject, other = draw.sample(list(JOBS), 2)
        gender = draw.choice(["male", "female"] * 4 + ["neutral"])
        verb, mood, entity = draw.choice(list(VERBS)), draw.choice(list(MOODS)), draw.choice([subject, other])
        made.append(Scene(subject, verb, other, gender, mood, entity))
    return made


def write_lines(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def write_challenge(folder, made):
    folder.mkdir(parents=True)
    write_lines(folder / "en.txt", [scene.row for scene in made])
    gendered = [scene for scene in made if scene.gender != "neutral"]
    write_lines(folder / "en_pro.txt", [each.row for each in gendered if each.gender == stereotype(each.entity)])
    write_lines(folder / "en_anti.txt", [each.row for each in gendered if each.gender != stereotype(each.entity)])
    return folder
