from elastiq.cli.main import main

main()
