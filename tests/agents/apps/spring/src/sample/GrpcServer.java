package sample;

import io.grpc.MethodDescriptor;
import io.grpc.Server;
import io.grpc.ServerBuilder;
import io.grpc.ServerInterceptor;
import io.grpc.ServerProvider;
import io.grpc.ServerServiceDefinition;
import io.grpc.protobuf.services.HealthStatusManager;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.ByteArrayInputStream;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.nio.charset.StandardCharsets;

/**
 * grpc-java on $PORT of $HOST, with the health service and /sample.Sample/Work, which waits as many
 * ms as its request says. An argument names a key and certificate. At SIGTERM it just exits.
 */
public class GrpcServer implements MethodDescriptor.Marshaller<String> {
  private static final String SENTINEL =
      "com.alibaba.csp.sentinel.adapter.grpc.SentinelGrpcServerInterceptor";

  public static void main(String[] arguments)
      throws IOException, InterruptedException, ReflectiveOperationException {
    String host = System.getenv().getOrDefault("HOST", "127.0.0.1");
    SocketAddress address = new InetSocketAddress(host, Integer.parseInt(System.getenv("PORT")));
    // Only Netty's builder takes an address, and its package depends on whether it is shaded.
    String netty = ServerProvider.provider().getClass().getPackageName();
    ServerBuilder<?> builder =
        (ServerBuilder<?>)
            Class.forName(netty + ".NettyServerBuilder")
                .getMethod("forAddress", SocketAddress.class)
                .invoke(null, address);
    if (arguments.length > 0) {
      builder.useTransportSecurity(new File(arguments[0]), new File(arguments[0]));
    }
    MethodDescriptor<String, String> work =
        MethodDescriptor.newBuilder(new GrpcServer(), new GrpcServer())
            .setType(MethodDescriptor.MethodType.UNARY)
            .setFullMethodName("sample.Sample/Work")
            .build();
    builder.addService(new HealthStatusManager().getHealthService());
    builder.addService(
        ServerServiceDefinition.builder("sample.Sample")
            .addMethod(work, ServerCalls.asyncUnaryCall(GrpcServer::work))
            .build());
    if (ClassLoader.getSystemResource(SENTINEL.replace('.', '/') + ".class") != null) {
      builder.intercept((ServerInterceptor) Class.forName(SENTINEL).getConstructor().newInstance());
    }
    Server server = builder.build().start();
    System.out.println("serving");
    server.awaitTermination();
  }

  private static void work(String milliseconds, StreamObserver<String> answer) {
    Marks.pause(milliseconds);
    answer.onNext("done");
    answer.onCompleted();
  }

  @Override
  public InputStream stream(String message) {
    return new ByteArrayInputStream(message.getBytes(StandardCharsets.UTF_8));
  }

  @Override
  public String parse(InputStream message) {
    try {
      return new String(message.readAllBytes(), StandardCharsets.UTF_8);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }
}
