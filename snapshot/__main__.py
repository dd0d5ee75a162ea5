from snapshot.cli.main import main

main(prog_name="snapshot")
