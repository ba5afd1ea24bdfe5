// A gRPC server in Go that drains itself.
package main

import (
	"context"
	"log"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/types/known/emptypb"
)

// duration reads the app's own variable, or else the one that the webhook sets.
func duration(name string, fallback time.Duration) time.Duration {
	for _, variable := range []string{"K8S_GRACE_" + name, "K8S_GRACE_PLANNED_" + name} {
		text := os.Getenv(variable)
		if text == "" {
			continue
		}
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		value, err := time.ParseDuration(text)
		if err != nil || value < 0 {
			log.Fatalf("%s must be a duration such as 10, 10s or 1.5m", variable)
		}
		return value
	}
	return fallback
}

// anyMethod stands in for your services: it answers every call with an empty message.
func anyMethod(_ any, call grpc.ServerStream) error {
	time.Sleep(50 * time.Millisecond)
	return call.SendMsg(&emptypb.Empty{})
}

func main() {
	delay, drain := duration("DELAY", 10*time.Second), duration("DRAIN", 15*time.Second)
	leaving, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	server := grpc.NewServer(grpc.UnknownServiceHandler(anyMethod))
	readiness := health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, readiness)

	address := os.Getenv("ADDRESS")
	if address == "" {
		address = ":50051"
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		if err := server.Serve(listener); err != nil {
			log.Fatal(err)
		}
	}()

	<-leaving.Done()
	readiness.Shutdown() // From here on the health check says NOT_SERVING. Calls are still served.
	// GracefulStop closes the port at once, so first wait until no route leads here.
	time.Sleep(delay)
	// It then sends each connection a GOAWAY, which moves its client to another Pod, and waits for
	// the calls in flight. It has no limit of its own, and one endless stream would hold it.
	cut := time.AfterFunc(drain, func() {
		log.Print("cutting the calls that are still in flight")
		server.Stop()
	})
	server.GracefulStop()
	cut.Stop()
	// Close your pools here.
}
