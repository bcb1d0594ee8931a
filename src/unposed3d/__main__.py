from unposed3d.cli import main

main()
