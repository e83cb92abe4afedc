// Command slowstore stands before an object store on loopback, and makes it as far away as a cloud's.
// GET /_requests answers how many requests it has passed on.
package main

import (
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"
)

func main() {
	store := flag.String("store", "", "the store's `URL`")
	delay := flag.Duration("delay", 30*time.Millisecond, "what to add to each request")
	flag.Parse()
	log.Fatal(serve(*store, *delay))
}

func serve(store string, delay time.Duration) error {
	target, err := url.Parse(store)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// This proxy keeps a request's Host, which is signed.
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	var requests atomic.Int64
	handle := func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/_requests" {
			_, _ = fmt.Fprint(w, requests.Load()) // the client reports a short answer
			return
		}
		requests.Add(1)
		time.Sleep(delay)
		proxy.ServeHTTP(w, r)
	}
	fmt.Printf("serving http://%s\n", listener.Addr())
	return (&http.Server{Handler: http.HandlerFunc(handle), ReadHeaderTimeout: time.Minute}).Serve(listener)
}
