"""Counts the words that two made-up texts share."""

import random


def read_words(seed):
    numbers = random.Random(seed).choices(range(100_000), k=8000)
    return [f"word{number}" for number in numbers]


def shared(first, second):
    known = read_words(first)
    return {word for word in read_words(second) if word in known}


print(len(shared(1, 2)), "words are shared")
