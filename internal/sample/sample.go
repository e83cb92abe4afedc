// Package sample generates the demo's graph: sensors, the sites that hold them,
// and the links between them. The rows are the same every time.
package sample

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/graphkeep/graphkeep/contract"
)

// The sample cluster's graph and its one actor, and a batch size that leaves the graph fragmented.
const (
	Graph     = "sensors"
	Actor     = "demo"
	BatchRows = 120
)

const (
	sites   = 50
	sensors = 6000
)

const schema = `
nodes:
  Site:
    properties: {name: string}
  Sensor:
    properties: {model: string, reading: double, installed: date}
edges:
  At: {from: Sensor, to: Site}
  Link: {from: Sensor, to: Sensor, properties: {strength: int}}
`

// Cluster declares the sample cluster.
func Cluster() contract.DeploymentRequest {
	return contract.DeploymentRequest{
		Graphs: []contract.GraphDeclaration{{Name: Graph, Schema: schema}},
		Policy: fmt.Sprintf("permit (principal == Actor::%q, action, resource);", Actor),
	}
}

// Rows returns the graph's load lines. Some sensors report twice, which leaves deleted rows behind.
func Rows() io.Reader {
	var lines bytes.Buffer
	random := rand.New(rand.NewPCG(1, 2))
	for n := range sites {
		fmt.Fprintf(&lines, `{"type":"Site","id":"site%d","data":{"name":"Site %[1]d"}}`+"\n", n)
	}
	for n := range sensors {
		writeSensor(&lines, random, n)
		if n%50 == 49 {
			writeSensor(&lines, random, random.IntN(n))
		}
		writeEdges(&lines, random, n)
	}
	return &lines
}

// Arrivals returns the load lines of the sensors that are installed in one round, after those of Rows. Each round
// adds a small file to three of the four tables.
func Arrivals(round int) io.Reader {
	const perRound = 20
	var lines bytes.Buffer
	random := rand.New(rand.NewPCG(3, uint64(round)))
	for n := range perRound {
		writeSensor(&lines, random, sensors+round*perRound+n)
		writeEdges(&lines, random, sensors+round*perRound+n)
	}
	return &lines
}

func writeSensor(lines *bytes.Buffer, random *rand.Rand, n int) {
	fmt.Fprintf(lines, `{"type":"Sensor","id":"s%05d","data":{"model":"M%d","reading":%.3f,"installed":"2024-%02d-%02d"}}`+"\n",
		n, n%7, random.NormFloat64()*5+20, 1+n%12, 1+n%28)
}

func writeEdges(lines *bytes.Buffer, random *rand.Rand, n int) {
	fmt.Fprintf(lines, `{"edge":"At","id":"a%05d","from":"s%05[1]d","to":"site%d"}`+"\n", n, random.IntN(sites))
	for link := range 3 {
		fmt.Fprintf(lines, `{"edge":"Link","id":"l%05d-%d","from":"s%05[1]d","to":"s%05[3]d","data":{"strength":%d}}`+"\n",
			n, link, random.IntN(n+1), random.IntN(100))
	}
}
