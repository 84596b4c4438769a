// What build.js lets a module import, beside other modules.

declare module "*.css";

declare module "*.rules" {
  const text: string;
  export default text;
}
