from gramc.cli import main

main()
