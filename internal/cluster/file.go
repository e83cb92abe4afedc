package cluster

import (
	"fmt"
	"path/filepath"

	"github.com/graphkeep/graphkeep/contract"
	"github.com/graphkeep/graphkeep/internal/access"
	"github.com/graphkeep/graphkeep/internal/graph"
	"github.com/graphkeep/graphkeep/internal/textfile"
	"github.com/graphkeep/graphkeep/internal/yamlfile"
)

// ReadFile reads a cluster file, and the schemas and policy that it names.
func ReadFile(name string) (contract.DeploymentRequest, error) {
	text, err := textfile.Read(name)
	if err != nil {
		return contract.DeploymentRequest{}, err
	}
	request, err := parseFile(text, filepath.Dir(name))
	if err != nil {
		return request, fmt.Errorf("%s: %w", name, err)
	}
	return request, nil
}

func parseFile(text, dir string) (request contract.DeploymentRequest, err error) {
	document, err := yamlfile.Parse(text)
	if err != nil {
		return request, err
	}
	fields, err := document.Fields("version", "graphs", "catalogs", "rules", "policy")
	if err != nil {
		return request, err
	}
	_, hasCatalogs := fields["catalogs"]
	for _, key := range []string{"version", "graphs", "policy"} {
		if _, set := fields[key]; !set && (key != "graphs" || !hasCatalogs) {
			return request, fmt.Errorf("%q is missing; a cluster file has version: 1, graphs or catalogs, and policy", key)
		}
	}
	if version, _ := fields["version"].Text(); version != "1" {
		return request, fields["version"].Errorf("this release reads version 1")
	}
	if request.Policy, err = readNamed(fields["policy"], dir, access.ParsePolicy); err != nil {
		return request, err
	}
	if request.Catalogs, err = parseCatalogs(fields["catalogs"]); err != nil {
		return request, err
	}
	if request.Rules, err = parseRules(fields["rules"]); err != nil {
		return request, err
	}
	graphs, err := fields["graphs"].Members()
	if err != nil {
		return request, err
	}
	for _, member := range graphs {
		settings, err := member.Value.Fields("schema")
		if err != nil {
			return request, err
		}
		if _, set := settings["schema"]; !set {
			return request, member.Value.Errorf(`a graph needs "schema", the path of its schema file`)
		}
		schema, err := readNamed(settings["schema"], dir, graph.ParseSchema)
		if err != nil {
			return request, err
		}
		request.Graphs = append(request.Graphs, contract.GraphDeclaration{Name: member.Name, Schema: schema})
	}
	return request, nil
}

// readNamed returns the text of the file that a node names, relative to dir.
// It parses the text only so that an error can name the file.
func readNamed[T any](node yamlfile.Node, dir string, parse func(string) (T, error)) (string, error) {
	name, err := node.Text()
	if err != nil {
		return "", err
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	text, err := textfile.Read(name)
	if err != nil {
		return "", node.Errorf("%v", err)
	}
	if _, err := parse(text); err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}
