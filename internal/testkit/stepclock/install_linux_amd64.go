package stepclock

// Works says whether Listen has any effect here.
const Works = true

// install puts a clock_gettime of our own where the runtime keeps the address of the kernel's.
func install()
