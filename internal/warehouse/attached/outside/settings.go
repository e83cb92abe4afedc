package outside

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"go.yaml.in/yaml/v4"

	"github.com/graphkeep/graphkeep/internal/fault"
)

const (
	settingsFile = ".pyiceberg.yaml"

	typeREST = "rest"
	typeSQL  = "sql"
	typeGlue = "glue"
	typeHive = "hive"
)

// Settings say how to reach a catalog. They hold credentials, so they must not be stored or logged.
type Settings struct {
	Name string
	// Properties have PyIceberg's keys, in lower case. Nested ones are joined with dots.
	Properties iceberg.Properties
}

// Resolve finds a catalog's settings as PyIceberg does, and applies overrides to them. An http(s) URL stands for a
// REST catalog named "rest", and an empty name for the default catalog. It makes no connection.
func Resolve(name string, overrides map[string]string) (Settings, error) {
	settings := Settings{Name: name, Properties: iceberg.Properties{}}
	var found configuration
	if isHTTP(name) {
		settings = Settings{Name: typeREST, Properties: iceberg.Properties{"uri": name}}
	} else {
		err := found.read()
		if err != nil {
			return Settings{}, err
		}
		settings.Name = cmp.Or(name, found.defaultName, "default")
		maps.Copy(settings.Properties, found.catalogs[strings.ToLower(settings.Name)])
	}
	configured := len(settings.Properties) > 0
	for key, value := range overrides {
		key = strings.ToLower(key)
		settings.Properties[key] = cmp.Or(value, settings.Properties[key])
	}
	if !configured && first(settings.Properties, "uri", "type") == "" {
		return Settings{}, found.unknown(settings.Name)
	}
	kind, err := typeOf(settings.Properties)
	if err != nil {
		return Settings{}, err
	}
	settings.Properties["type"] = kind
	return settings, nil
}

func isHTTP(address string) bool {
	return hasAnyPrefix(strings.ToLower(address), "http://", "https://")
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// first returns the value of the first key that has one.
func first(properties iceberg.Properties, keys ...string) string {
	for _, key := range keys {
		if value := properties[key]; value != "" {
			return value
		}
	}
	return ""
}

// isTrue reads a boolean as PyIceberg does.
func isTrue(value string) bool {
	return slices.Contains([]string{"y", "yes", "t", "true", "on", "1"}, strings.ToLower(value))
}

// quoted shows a name that the user gave, unless it could be an address or hold a password.
func quoted(name string) string {
	if strings.ContainsAny(name, `/\:@=`) {
		return "that is given"
	}
	return fmt.Sprintf("%q", name)
}

func typeOf(properties iceberg.Properties) (string, error) {
	const supported = "Graphkeep supports rest, sql, glue and hive"
	kind, uri := strings.ToLower(properties["type"]), strings.ToLower(properties["uri"])
	switch {
	case kind == typeGlue:
		return kind, nil
	case kind == "" && properties["py-catalog-impl"] != "":
		return "", fault.Invalid("the catalog is a Python class (py-catalog-impl); %s", supported)
	case kind != "" && kind != typeREST && kind != typeSQL && kind != typeHive:
		return "", fault.Invalid("the catalog type %s is not supported; %s", quoted(kind), supported)
	case uri == "":
		return "", fault.Invalid("the catalog's settings have no address; set uri")
	case kind != "":
		return kind, nil
	case strings.HasPrefix(uri, "http"):
		return typeREST, nil
	case strings.HasPrefix(uri, "thrift"):
		return typeHive, nil
	case hasAnyPrefix(uri, "sqlite", "postgres", "mysql", "mariadb"):
		return typeSQL, nil
	}
	return "", fault.Invalid("the catalog's type cannot be told from its address; set type. %s", supported)
}

// configuration is what PyIceberg's file and variables say.
type configuration struct {
	// file is empty if none was found.
	file        string
	defaultName string
	catalogs    map[string]iceberg.Properties
}

func (c *configuration) read() error {
	c.catalogs = map[string]iceberg.Properties{}
	// A directory that cannot be told is not looked in.
	home, _ := os.UserHomeDir()
	working, _ := os.Getwd()
	for _, dir := range []string{os.Getenv("PYICEBERG_HOME"), home, working} {
		if dir == "" || c.file != "" {
			continue
		}
		file := filepath.Join(dir, settingsFile)
		err := c.readFile(file)
		if err != nil {
			return fault.Because(fault.Invalid("%s cannot be read", settingsFile), fmt.Errorf("%s: %w", file, err))
		}
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if rest, ours := strings.CutPrefix(strings.ToLower(name), "pyiceberg_"); ours {
			path := strings.Split(rest, "__")
			for i := range path {
				path[i] = strings.ReplaceAll(path[i], "_", "-")
			}
			c.set(path, value)
		}
	}
	return nil
}

func (c *configuration) readFile(file string) error {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var document yaml.Node
	err = yaml.Unmarshal(data, &document)
	if err != nil {
		// The parser's words may quote a secret.
		place := regexp.MustCompile(`(line |L)\d+`).FindString(err.Error())
		return fault.Condition("it is not valid YAML; see " + cmp.Or(place, "its syntax"))
	}
	if len(document.Content) == 0 || len(document.Content[0].Content) == 0 && document.Content[0].Value == "" {
		return nil
	}
	if document.Content[0].Kind != yaml.MappingNode {
		return fault.Condition("it is not a YAML mapping")
	}
	c.file = file
	return c.flatten(nil, document.Content[0])
}

// flatten takes every value as the text that is written, so that a key such as 0123 keeps its zero.
func (c *configuration) flatten(path []string, node *yaml.Node) error {
	switch node.Kind {
	case yaml.AliasNode:
		return fault.Condition(fmt.Sprintf("line %d has a YAML alias, which PyIceberg does not allow", node.Line))
	case yaml.ScalarNode:
		c.set(path, node.Value)
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			err := c.flatten(append(slices.Clip(path), strings.ToLower(pair[0].Value)), pair[1])
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *configuration) set(path []string, value string) {
	switch {
	case len(path) == 1 && path[0] == "default-catalog":
		c.defaultName = value
	case len(path) > 2 && path[0] == "catalog":
		if c.catalogs[path[1]] == nil {
			c.catalogs[path[1]] = iceberg.Properties{}
		}
		c.catalogs[path[1]][strings.Join(path[2:], ".")] = value
	}
}

func (c *configuration) unknown(name string) error {
	known := "none is configured"
	if len(c.catalogs) > 0 {
		known = "the names there are " + strings.Join(slices.Sorted(maps.Keys(c.catalogs)), ", ")
	}
	public := fault.Invalid("no catalog has the name %s in PyIceberg's settings (%s), which are the first %s in "+
		"$PYICEBERG_HOME, the home directory or the working directory, and the PYICEBERG_CATALOG__<NAME>__<KEY> variables",
		quoted(name), known, settingsFile)
	if c.file == "" {
		return fault.Because(public, errors.New("no such file was found"))
	}
	return fault.Because(public, fmt.Errorf("the file is %s", c.file))
}
