package storage

import (
	"slices"
	"strings"
)

// Normal is the one spelling of a location, by which two can be compared. It is Respell, without a trailing slash,
// and in a local path without the empty and "." parts that the file system ignores.
func Normal(location string) string {
	location, known := respell(location)
	switch {
	case !known:
		return location
	case !strings.HasPrefix(location, "/"):
		return strings.TrimRight(location, "/")
	case !strings.Contains(location, "//") && !strings.Contains(location, "/.") && !strings.HasSuffix(location, "/"):
		return location
	}
	ignored := func(part string) bool { return part == "" || part == "." }
	parts := slices.DeleteFunc(strings.Split(location, "/"), ignored)
	return "/" + strings.Join(parts, "/")
}

// Respell writes a location's scheme and authority as a store would, and leaves its path alone: Iceberg's locations
// are literal, so nothing is unescaped. What it does not understand it returns unchanged.
func Respell(location string) string {
	location, _ = respell(location)
	return location
}

func respell(location string) (respelt string, known bool) {
	if strings.HasPrefix(location, "/") {
		return location, true
	}
	scheme, rest, _ := strings.Cut(location, ":")
	scheme = strings.ToLower(scheme)
	afterSlashes, hasAuthority := strings.CutPrefix(rest, "//")
	authority, _, _ := strings.Cut(afterSlashes, "/")
	path := afterSlashes[len(authority):]
	switch {
	case scheme == "file" && !hasAuthority && strings.HasPrefix(rest, "/"):
		return rest, true
	case scheme == "file" && hasAuthority && path != "" && (authority == "" || authority == "localhost"):
		return path, true
	case !hasAuthority || authority == "":
		return location, false
	}
	switch scheme {
	case "s3", "s3a", "s3n":
		return "s3://" + afterSlashes, true
	case "gs", "gcs":
		return "gs://" + afterSlashes, true
	case "abfs", "abfss", "wasb", "wasbs":
		return "abfss://" + azureAuthority(authority) + path, true
	}
	return location, false
}

// azureAuthority names an account by its dfs host. Its blob host serves the same objects.
func azureAuthority(authority string) string {
	container, host, hasHost := strings.Cut(authority, "@")
	if !hasHost {
		return authority
	}
	labels := strings.Split(strings.ToLower(host), ".")
	if len(labels) > 2 && labels[1] == "blob" {
		labels[1] = "dfs"
	}
	return container + "@" + strings.Join(labels, ".")
}
