from raysurv.cli import main

main()
