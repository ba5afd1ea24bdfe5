package benchmark;

import java.util.Arrays;
import k8sgrace.agent.Calls;

/**
 * Prints the microseconds that the agent's calls add to a request while the app serves. It takes
 * the dearest case: every server's calls at once, and a new connection for each request.
 */
public final class RequestCost {
  private static final int REQUESTS = 200_000;

  private RequestCost() {}

  public static void main(String[] arguments) throws Exception {
    Calls.grpcStarted(arguments); // The watcher runs meanwhile, as in an app.
    double[] rounds = new double[11];
    for (int round = 0; round < rounds.length; round++) {
      long start = System.nanoTime();
      for (int i = 0; i < REQUESTS; i++) {
        Object request = new Object();
        Calls.reactorConnected(request);
        Calls.reactorReads(request, request);
        Calls.reactorWrites(request, request);
        Calls.reactorWrites(request, request);
        Calls.nettyEncodesHead(request);
        Calls.nettyHttp2Reads(request, request);
        Calls.tomcatReads(request);
        Calls.tomcatResponds(request);
        Calls.tomcatWrites(request);
        for (int action = 0; action < 10; action++) {
          Calls.tomcatActs(request);
          Calls.tomcatDone(request);
        }
        Calls.jettyHandles(request);
        Calls.jettySends(request);
        Calls.sentinelEnters(request, request);
      }
      rounds[round] = (System.nanoTime() - start) / 1000.0 / REQUESTS;
    }
    Arrays.sort(rounds);
    System.out.println(rounds[rounds.length / 2]);
  }
}
