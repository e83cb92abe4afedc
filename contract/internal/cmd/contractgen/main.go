// Command contractgen generates the contract's artifacts, and checks the committed ones.
//
//	generate  write the artifacts, signed with the private key in the file CONTRACT_SIGNING_KEY
//	gate      check them, trusting the public key in the file CONTRACT_TRUSTED_KEY
//	release   make the declarations the baseline of compatibility
//
// Without a key, the development key is used.
package main

import (
	"errors"
	"flag"
	"log"
	"os"

	"github.com/graphkeep/graphkeep/contract/internal/generate"
)

func main() {
	log.SetFlags(0)
	root := flag.String("root", ".", "the root of the checkout")
	flag.Parse()
	if err := run(*root, flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(root, command string) error {
	declarations, err := generate.Load(root)
	if err != nil {
		return err
	}
	switch command {
	case "generate":
		key, err := generate.SigningKey(os.Getenv("CONTRACT_SIGNING_KEY"))
		if err != nil {
			return err
		}
		return declarations.Write(root, key)
	case "gate":
		key, err := generate.TrustedKey(os.Getenv("CONTRACT_TRUSTED_KEY"))
		if err != nil {
			return err
		}
		return declarations.Gate(root, key)
	case "release":
		return declarations.Release(root)
	}
	return errors.New("usage: contractgen [-root DIR] generate|gate|release")
}
