// The driver for the shared scenarios. Its protocol is in tests/clients/scenarios/README.md.
package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"dlock"

	"github.com/redis/go-redis/v9"
)

type fields map[string]string

func parse(words []string) fields {
	f := fields{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		f[name] = value
	}
	return f
}

func (f fields) number(name string) int64 {
	n, _ := strconv.ParseInt(f[name], 10, 64)
	return n
}

func (f fields) span(name string) time.Duration {
	return time.Duration(f.number(name)) * time.Millisecond
}

func connect(settings fields) redis.UniversalClient {
	options := &redis.UniversalOptions{
		Username: settings["user"], Password: settings["password"], DB: int(settings.number("db")),
	}
	for _, port := range strings.Split(settings["port"]+settings["sentinels"]+settings["cluster"], ",") {
		options.Addrs = append(options.Addrs, "127.0.0.1:"+port)
	}
	if settings["sentinels"] != "" {
		options.MasterName = "locks"
	}
	options.IsClusterMode = settings["cluster"] != ""
	if path := settings["cacert"]; path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			log.Fatal(err)
		}
		options.TLSConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		options.TLSConfig.RootCAs.AppendCertsFromPEM(pem)
	}
	return redis.NewUniversalClient(options)
}

func main() {
	settings := parse(os.Args[2:])
	rdb := connect(settings)
	d := &driver{rdb: rdb, locks: dlock.New(rdb)}
	d.locks.ForeignIsBusy = settings["foreign"] == "busy"
	if settings["timeout"] != "" {
		d.locks.Timeout = settings.span("timeout")
	}
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		words := strings.Fields(input.Text())
		go d.job(words[0]).serve(words[1], parse(words[2:]))
	}
}
