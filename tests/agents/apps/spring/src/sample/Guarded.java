package sample;

import com.alibaba.csp.sentinel.Entry;
import com.alibaba.csp.sentinel.EntryType;
import com.alibaba.csp.sentinel.SphU;
import com.alibaba.csp.sentinel.datasource.FileWritableDataSource;
import com.alibaba.csp.sentinel.slots.block.BlockException;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRule;
import com.alibaba.csp.sentinel.slots.block.flow.FlowRuleManager;
import com.alibaba.csp.sentinel.slots.system.SystemRule;
import com.alibaba.csp.sentinel.slots.system.SystemRuleManager;
import com.alibaba.csp.sentinel.transport.util.WritableDataSourceRegistry;
import java.util.Collections;
import java.util.concurrent.CompletableFuture;
import org.springframework.boot.SpringApplication;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestParam;

/** The service behind Sentinel, with rules of its own. */
public class Guarded extends Service {
  public static void main(String[] arguments) {
    SpringApplication.run(Guarded.class, arguments);
    WritableDataSourceRegistry.registerSystemDataSource(
        new FileWritableDataSource<>("stored-rules", Object::toString));
    WritableDataSourceRegistry.registerFlowDataSource(
        new FileWritableDataSource<>("stored-rules", Object::toString));
    FlowRuleManager.loadRules(Collections.singletonList(new FlowRule("forbidden").setCount(0)));
    limitQps(1000);
    System.out.println("rules loaded");
  }

  /** What a data source does when its rules change. */
  private static void limitQps(int qps) {
    SystemRule rule = new SystemRule();
    rule.setQps(qps);
    SystemRuleManager.loadRules(Collections.singletonList(rule));
  }

  private static String enter(String resource, EntryType type) {
    try (Entry entry = SphU.entry(resource, type)) {
      return entry.getResourceWrapper().getName() + " passed";
    } catch (BlockException blocked) {
      return resource + " blocked";
    }
  }

  @PostMapping("/checkout")
  public String checkout(@RequestParam("until") String file) {
    await(file);
    String qps = "qps " + SystemRuleManager.getRules().get(0).getQps();
    limitQps(2000);
    return String.join(
        ", ",
        qps,
        enter("ledger", EntryType.IN),
        enter("forbidden", EntryType.OUT),
        CompletableFuture.supplyAsync(() -> enter("bank", EntryType.OUT)).join(),
        CompletableFuture.supplyAsync(() -> enter("rpc", EntryType.IN)).join());
  }
}
