package shop;

import jakarta.persistence.Entity;
import jakarta.persistence.EntityManager;
import jakarta.persistence.GeneratedValue;
import jakarta.persistence.Id;
import java.util.List;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.transaction.annotation.Transactional;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestBody;
import org.springframework.web.bind.annotation.RestController;

/** POST /work stores a quote in an H2 database in memory, and answers with the latest five. */
@SpringBootApplication
@RestController
public class Shop {
  private final EntityManager database;

  /** One row. */
  @Entity(name = "Quote")
  public static class Quote {
    @Id @GeneratedValue public Long id;
    public long cents;
  }

  public Shop(EntityManager database) {
    this.database = database;
  }

  public static void main(String[] arguments) {
    SpringApplication.run(Shop.class, arguments);
  }

  @PostMapping("/work")
  @Transactional
  public List<Quote> work(@RequestBody Quote quote) {
    database.persist(quote);
    return database
        .createQuery("select q from Quote q where q.id > :oldest order by q.id", Quote.class)
        .setParameter("oldest", quote.id - 5)
        .getResultList();
  }
}
