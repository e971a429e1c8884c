from fastmc.cli import main

main()
