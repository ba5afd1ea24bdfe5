package sample;

import org.apache.catalina.LifecycleException;

/** GrpcServer, with Plain on $HEALTH_PORT. */
public class GrpcBesideTomcat {
  public static void main(String[] arguments) throws Exception {
    new Thread(GrpcBesideTomcat::serveHealth).start();
    GrpcServer.main(arguments);
  }

  private static void serveHealth() {
    try {
      Plain.main(new String[] {System.getenv("HEALTH_PORT")});
    } catch (LifecycleException error) {
      throw new IllegalStateException(error);
    }
  }
}
