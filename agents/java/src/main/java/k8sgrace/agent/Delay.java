package k8sgrace.agent;

import java.math.BigDecimal;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The delay that the hook will wait, known here only to warn when it is too short. */
final class Delay {
  private static final Pattern DURATION = Pattern.compile("([0-9]{1,9}(?:\\.[0-9]+)?)([sm]?)");
  private static final double WEEK = 7 * 24 * 3600;

  private Delay() {}

  /** The seconds in a duration of k8s-grace, or NaN if the text is none. */
  static double seconds(String text) {
    Matcher match = DURATION.matcher(text == null ? "" : text.trim());
    if (!match.matches()) {
      return Double.NaN;
    }
    double seconds = Double.parseDouble(match.group(1)) * ("m".equals(match.group(2)) ? 60 : 1);
    return seconds > WEEK ? Double.NaN : seconds;
  }

  static void warnIfShort(Registry registry) {
    double own = seconds(System.getenv("K8S_GRACE_DELAY"));
    double delay = Double.isNaN(own) ? seconds(System.getenv("K8S_GRACE_PLANNED_DELAY")) : own;
    if (delay < registry.lag) {
      Log.once(
          "callers that find this app through "
              + registry.title
              + " may go on calling for "
              + registry.lag
              + " s after it has left, and the delay is "
              + BigDecimal.valueOf(delay).stripTrailingZeros().toPlainString()
              + " s. Write k8s-grace/delay: \""
              + registry.lag
              + "\" on the Pod template"
              + (Double.isNaN(own) ? "" : ", and remove K8S_GRACE_DELAY, which wins over it"));
    }
  }
}
