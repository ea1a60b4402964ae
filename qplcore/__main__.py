from qplcore.cli.main import main

main()
