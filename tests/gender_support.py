"""A made-up corpus whose English never tells a person's gender, so that only a tag can."""

import random

from bias_support import JOBS, MOODS

PERSONS = {english: german for english, german in JOBS.items() if " " not in english and english != "florist"}


def pairs(count, seed=1):
    draw, made = random.Random(seed), []
    for _ in range(count):
        person, mood, is_woman = draw.choice(list(PERSONS)), draw.choice(list(MOODS)), draw.random() < 0.3
        german = f"die {PERSONS[person]}in" if is_woman else f"der {PERSONS[person]}"
        made.append((f"the {person} is {mood} .", f"{german} ist {MOODS[mood]} .".lower()))
    return made
