import signal


def main() -> None:
    # Before and after the command there is nothing to save, so Ctrl-C just ends the process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from lowres import cli

    cli.main()


if __name__ == "__main__":
    main()
