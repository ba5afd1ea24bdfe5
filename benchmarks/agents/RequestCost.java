package benchmark;

import io.netty.handler.codec.http.DefaultHttpRequest;
import io.netty.handler.codec.http.HttpMethod;
import io.netty.handler.codec.http.HttpVersion;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import k8sgrace.agent.Calls;
import org.apache.dubbo.remoting.exchange.Request;
import org.apache.dubbo.remoting.exchange.Response;
import org.apache.dubbo.remoting.http12.HttpOutputMessage;

/**
 * Prints the microseconds that the agent's calls add while the app serves: to a request on the
 * dearest server, and to a gRPC call. Each passes Sentinel. Only RPCs keep their connection.
 */
public final class RequestCost {
  private static final int REQUESTS = 200_000;
  private static final Object CHANNEL = new Object();
  private static final Object CALL = new Request();
  private static final Object ANSWER = new Response();
  private static final Object GET =
      new DefaultHttpRequest(HttpVersion.HTTP_1_1, HttpMethod.GET, "/");

  private RequestCost() {}

  public static void main(String[] arguments) throws Exception {
    Calls.grpcStarted(arguments); // The watcher runs meanwhile, as in an app.
    List<Callable<Object>> servers =
        List.of(
            RequestCost::tomcat,
            RequestCost::reactor,
            RequestCost::jetty,
            RequestCost::dubbo,
            RequestCost::triple);
    double dearest = 0;
    for (Callable<Object> server : servers) {
      dearest = Math.max(dearest, microseconds(server));
    }
    System.out.println(dearest);
    System.out.println(microseconds(RequestCost::grpc));
  }

  private static double microseconds(Callable<Object> server) throws Exception {
    double[] rounds = new double[11];
    for (int round = 0; round < rounds.length; round++) {
      long start = System.nanoTime();
      for (int i = 0; i < REQUESTS; i++) {
        Object request = server.call();
        Calls.sentinelEnters(request, request);
      }
      rounds[round] = (System.nanoTime() - start) / 1000.0 / REQUESTS;
    }
    Arrays.sort(rounds);
    return rounds[rounds.length / 2];
  }

  private static Object tomcat() throws Exception {
    Object request = new Object();
    Calls.tomcatReads(request);
    Calls.tomcatResponds(request);
    Calls.tomcatWrites(request);
    for (int action = 0; action < 10; action++) {
      Calls.tomcatActs(request);
      Calls.tomcatDone(request);
    }
    return request;
  }

  private static Object reactor() {
    Object context = new Object();
    Calls.reactorConnected(context);
    Calls.reactorReads(context, GET);
    Calls.reactorWrites(context, ANSWER);
    Calls.reactorWrites(context, ANSWER);
    Calls.nettyEncodesHead(ANSWER);
    return context;
  }

  private static Object jetty() {
    Object request = new Object();
    Calls.jettyConnected(request);
    Calls.jettyHandles(request);
    Calls.jettySends(request);
    return request;
  }

  private static Object dubbo() {
    Calls.dubboReceives(CHANNEL, CALL);
    Calls.dubboSends(CHANNEL, ANSWER);
    return CALL;
  }

  private static Object triple() {
    Calls.tripleReads(CHANNEL, GET);
    Calls.tripleResponds(CHANNEL);
    Calls.tripleWrites(CHANNEL, ANSWER);
    Calls.tripleWrites(CHANNEL, HttpOutputMessage.EMPTY_MESSAGE);
    return GET;
  }

  private static Object grpc() {
    Calls.nettyHttp2Reads(CHANNEL, CALL);
    return CALL;
  }
}
