"""Computes for ever in two chains of calls, which a reading of its frames must never mix."""


def left_inner(value):
    return value + 1


def left(value):
    return left_inner(value) + left_inner(value)


def right_inner(first, second, third):
    return first + second + third


def right(first, second):
    spare = first - second
    return right_inner(first, second, spare)


def work():
    print("ready", flush=True)
    while True:
        left(1)  # left
        right(1, 2)  # right


work()
