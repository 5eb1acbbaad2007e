def translate() -> None:
    pass
def evaluate() -> None:
    pass
