// Command index writes the index of the declarations in the current directory.
package main

import (
	"log"
	"os"

	"github.com/graphkeep/graphkeep/contract/internal/source"
)

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	declarations, err := source.Read(".")
	if err != nil {
		return err
	}
	index, err := declarations.Index()
	if err != nil {
		return err
	}
	return os.WriteFile(source.IndexFile, index, 0o644)
}
