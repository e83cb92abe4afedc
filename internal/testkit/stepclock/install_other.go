//go:build !linux || !amd64

package stepclock

// Works says whether Listen has any effect here.
const Works = false

func install() {}
