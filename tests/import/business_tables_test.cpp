// Tables as shops and spreadsheets have them: `Customer ID,Product ID,Date`.

#include <cstddef>
#include <sagebrush/io/npy.hpp>
#include <string>
#include <vector>

#include "support/check.hpp"
#include "support/importing.hpp"

namespace {

struct ShopDesk : test::Desk {
  /// Each type with its count and any width, such as "customer=4 product=2x3". Or else the error.
  std::string types(const sb::ImportSources& sources) const {
    try {
      std::string words;
      for (const auto& type :
           sb::import_files(sources, *this / "out", {.overwrite = true}).node_types) {
        words += sb::detail::text(words.empty() ? "" : " ", type.name, "=", type.nodes);
        if (type.feature_bytes != 0) words += sb::detail::text("x", type.row_shape.at(0));
      }
      return words;
    } catch (const sb::Error& error) {
      return error.what();
    }
  }

  /// Customers 1 to 4, in that order, buy products 1 and 2. `row` has a C and a P for their ids,
  /// and an N for a number of its own.
  sb::SourceFile orders(std::string table, const std::string& row) const {
    for (int i = 1; i <= 4; ++i) {
      table += '\n';
      for (const char c : row) {
        const int number = c == 'C' ? i : 1 + (i % 2);
        table += c == 'C' || c == 'P' ? std::to_string(number) : "";
        table += c == 'N' ? std::to_string(700 + (i * i)) : "";
        if (c != 'C' && c != 'P' && c != 'N') table += c;
      }
    }
    return file("orders.csv", table + "\n");
  }

  std::vector<float> product_features() const {
    return sb::load_npy<float>(*this / "out" / "type1_features.npy");
  }
};

}  // namespace

TEST_CASE("A table of purchases joins customers and products, however its header is spelt") {
  const ShopDesk desk;
  const std::string both = "customer=4 product=2";
  for (const char* header : {"Customer ID,Product ID,Date", "CUSTOMER ID,PRODUCT ID,PURCHASE DATE",
                             "customerId,productId,when", "CustomerID,ProductID,Order Date",
                             "customer-id,product-id,date", "customerid,productid,date"}) {
    INFO(header);
    CHECK(desk.types({.edges = desk.orders(header, "C,P,2020-01-31")}) == both);
    CHECK(desk.types({.edges = desk.orders(header, "cC,pP,2020-01-31")}) == both);
  }
  CHECK(desk.types({.edges = desk.orders("userId,movieId,rating,timestamp", "C,P,4,964982703")}) ==
        "user=4 movie=2");
  CHECK(desk.types({.edges = desk.orders("Order ID,Customer ID,Product ID", "N,C,P")}) == both);
  CHECK(desk.types({.edges = desk.orders("Row ID,Order ID,Customer ID,City,Product ID",
                                         "C,N,C,rome,P")}) == both);
  CHECK(desk.import({.edges = desk.orders("order_id,product_id,count", "N,P,3")}).edges() ==
        "701>2 704>1 709>2 716>1");
}

TEST_CASE("Where the ends of a table are in doubt, the columns that the message names are right") {
  const ShopDesk desk;
  sb::ImportSources sources{
      .edges = desk.orders("Customer ID,Customer Name,City,Product ID", "C,al,rome,P")};
  CHECK(desk.types(sources).ends_with("--edges-columns 1,4"));
  sources.edges.columns = {"1", "4"};
  CHECK(desk.types(sources) == "customer=4 product=2");

  sources.edges = desk.orders("Order ID,Customer ID,Product ID,Store ID", "N,C,P,9");
  CHECK_SAYS(desk.types(sources), "--edges-columns 2,3 for column 2 ('Customer ID')");
  sources.edges = desk.orders("order_id,product_id,store_id", "P,N,C");
  CHECK_SAYS(desk.types(sources), "repeats", "--edges-columns 1,2 or --edges-columns 2,3");
  sources.edges = desk.orders("n,boss,clerk", "C,N,P");
  CHECK_SAYS(desk.types(sources), "--edges-columns 1,2 or --edges-columns 2,3");
}

TEST_CASE("A table of nodes goes to the type whose ids it has") {
  const ShopDesk desk;
  const sb::SourceFile edges = desk.orders("Customer ID,Product ID,Date", "C,P,2020-01-31");
  for (const char* table : {"Product ID,Price\n2,2.5\n1,1.5\n", "Price,productId\n2.5,2\n1.5,1\n",
                            "PRODUCT_ID;Price\n2;2,5\n1;1,5\n", "Price,Product\n2.5,2\n1.5,1\n"}) {
    INFO(table);
    CHECK(desk.types({.edges = edges, .features = desk.file("p.csv", table)}) ==
          "customer=4 product=2x1");
    CHECK(desk.product_features() == std::vector{2.5F, 1.5F});
    CHECK(sb::detail::read_names(desk / "out" / "node_ids.txt").back() == "1");
  }

  sb::ImportSources sources{
      .edges = edges,
      .features = desk.file("p.csv", "Product ID,Price\n1,1.5\n2,2.5\n"),
      .labels = desk.file("y.csv", "Customer ID,Churn\n4,yes\n3,yes\n2,no\n1,no\n")};
  sources.features.more = {
      desk.file("c.csv", "Customer ID,Age,Spend\n1,30,1\n2,41,0\n3,30,2\n4,9,1\n").path};
  CHECK(desk.types(sources) == "customer=4x2 product=2x1");
  CHECK(sb::load_npy<int>(desk / "out" / "labels.npy") == std::vector{0, 0, 1, 1, -1, -1});

  sources = {.edges = edges, .features = desk.file("p.csv", "Product ID,Price\n1,1.5\n")};
  CHECK_SAYS(desk.types(sources), "names node 2", "give it a row", "--drop-unknown");
}

TEST_CASE("Ends that may be the same people stay one type, until the advised flag parts them") {
  const ShopDesk desk;
  sb::ImportSources sources{.edges = desk.orders("Member ID,Store ID", "N,P"),
                            .features = desk.file("s.csv", "Store ID,Area\n1,1.5\n2,2.5\n")};
  CHECK_SAYS(desk.types(sources), "two types of node, say --bipartite yes");
  sources.bipartite = true;
  CHECK(desk.types(sources) == "member=4 store=2x1");

  sources = {.edges = desk.orders("user_id,author_id", "C,P"),
             .features = desk.file("u.csv", "user_id,age\n1,30\n2,31\n3,30\n4,9\n")};
  CHECK_SAYS(desk.types(sources), "--bipartite");

  // One table for both ends shows that they share their ids.
  CHECK(desk.import({.edges = desk.file("e.csv", "user_id,item_id\n1,7\n"),
                     .features = desk.file("x.csv", "id,user_id\n1,1\n7,0\n")})
            .features() == "1=1 7=0");
}

TEST_CASE("A plain graph finds Product ID in any column, and titles can be left out as advised") {
  const ShopDesk desk;
  sb::ImportSources sources{
      .edges = desk.file("e.csv", "source,target\n0,1\n2,3\n"),
      .features = desk.file("p.csv", "Price,Product ID\n.5,3\n2.5,2\n1.5,1\n9,0\n")};
  CHECK(desk.import(sources).features() == "0=9 1=1.5 2=2.5 3=0.5");

  // The key of another table does not displace the first column's ids.
  sources.features = desk.file("p.csv", "paper,year,author_id\n0,7,3\n1,8,2\n2,7,1\n3,9,0\n");
  CHECK(desk.import(sources).features() == "0=7,3 1=8,2 2=7,1 3=9,0");

  sources.features = desk.file(
      "p.csv", "Product ID,Title,Kind,Price\n0,a b,mug,1\n1,c,cup,2\n2,d,mug,3\n3,e,cup,4\n");
  CHECK_SAYS(desk.types(sources),
             "leave it out (--features-columns Kind,Price --features-categorical Kind)");
  sources.features.columns = {"Kind", "Price"};
  sources.categorical = {"Kind"};
  CHECK(desk.import(sources).features() == "0=0,1,1 1=1,0,2 2=0,1,3 3=1,0,4");
}
