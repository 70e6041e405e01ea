from eidola_par.cli.main import main

main()
