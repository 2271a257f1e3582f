from manijax.cli import main

main()
